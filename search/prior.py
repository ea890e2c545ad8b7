"""A prior for the surrogate, from trials on three public datasets, so that a short search need not begin at random.

`bench/search_prior.py` writes `prior.jsonl`. Each line has a dataset's name and shape, a validation loss and a genome.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..core.encoding import Pixels
from ..core.layers import Shape
from ..core.tasks import Classify
from ..data.dataset import Dataset
from .genome import Genome
from .schedule import Schedule
from .spaces import Limits, OpenSpace, Space
from .surrogate import Features, features, gaussian_process, log_mults

_MEASURED_CLASSES = 10
_SIMILAR_SIDES = range(20, 49)  # in pixels; the measured pictures have 28 and 32
_MOST_TRIALS = 32
_WORST_ADVANTAGE = -1.5  # how bad the bad nets are matters little
_PARENTS_PER_COST = 8
_PENALTY_FOR_OTHER_COST = 0.5  # in advantage, for each factor of e between a parent's cost and the wanted one
_PARENT_NOISE = 0.1  # in advantage; it lets each seed start from other parents


class Prior:
    """Rates a net by the log of the multiplications that an average net needs to do as well: its quality.

    That puts all datasets on one scale. A net's advantage is its quality less the log of its own multiplications.
    """

    def __init__(self, without: str = "") -> None:
        """`without` names a dataset to leave out, for a fair measurement on it."""
        self.datasets: list[str] = []
        self._genomes: list[Genome] = []
        nets: list[Features] = []
        advantages: list[float] = []
        lines = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text().splitlines())
        for (name, shape), trials in groupby(lines, lambda line: line[:2]):
            if name == without:
                continue
            _, _, losses, plain_genomes = zip(*trials, strict=True)
            space = OpenSpace(Shape(*shape), _MEASURED_CLASSES, Limits())
            genomes = [Genome.from_plain(plain) for plain in plain_genomes]
            measured = [features(space.graph(genome)) for genome in genomes]
            nets += measured
            advantages += _advantages(log_mults(measured), np.log(losses)).tolist()
            self._genomes += genomes
            self.datasets.append(name)
        self._predict_advantage = gaussian_process(nets, advantages, tuned=False)
        self._smoothed_advantages, _ = self._predict_advantage(nets)
        self._log_mults = log_mults(nets)

    @staticmethod
    def suits(dataset: Dataset, space: Space, schedule: Schedule) -> bool:
        """It was measured on classifying small pictures, and says nothing about other problems.

        Short trainings favour shallow nets, so a search with time to look for itself is better left alone.
        """
        classifies_pictures = isinstance(dataset.task, Classify) and isinstance(dataset.encoding, Pixels)
        has_similar_size = dataset.shape.height in _SIMILAR_SIDES and dataset.shape.width in _SIMILAR_SIDES
        is_short = schedule.timed and schedule.trials <= _MOST_TRIALS
        return classifies_pictures and has_similar_size and is_short and isinstance(space, OpenSpace)

    def quality(self, nets: Sequence[Features]) -> NDArray[np.float64]:
        """It is one standard deviation on the low side, so a net that is unlike any that was measured gets less."""
        advantage, deviation = self._predict_advantage(nets)
        return log_mults(nets) + advantage - deviation

    def parents(self, space: Space, mults: float, rng: Generator) -> list[Genome]:
        """The best measured nets of about that cost, brought to it and to the space's shapes."""
        penalty = _PENALTY_FOR_OTHER_COST * abs(self._log_mults - math.log(mults))
        merit = self._smoothed_advantages - penalty + rng.normal(0, _PARENT_NOISE, len(self._genomes))
        best = [self._genomes[index] for index in np.argsort(-merit)[:_PARENTS_PER_COST]]
        return [space.sized(_within_shapes(space, genome, rng), mults, rng) for genome in best]


def _advantages(log_costs: NDArray[np.float64], log_losses: NDArray[np.float64]) -> NDArray[np.float64]:
    """The average net lies on the straight line through one dataset's trials."""
    slope, offset = np.polyfit(log_costs, log_losses, 1)
    qualities = (log_losses - offset) / slope
    return (qualities - log_costs).clip(min=_WORST_ADVANTAGE)


def _within_shapes(space: Space, genome: Genome, rng: Generator) -> Genome:
    for index, block in enumerate(genome.blocks):
        if not set(block.kernels) <= set(space.shapes):
            genome = genome.with_block(index, replace(block, kernels=space.random_kernels(index, block.width, rng)))
    return genome
