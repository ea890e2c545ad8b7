"""What earlier searches measured on three public datasets, so that a new one need not begin at random.

`bench/search_experience.py` writes `experience.jsonl`: a dataset's name and shape, a validation loss and a genome.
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

from ..core.layers import Shape
from .genome import Genome
from .schedule import Schedule
from .spaces import Limits, OpenSpace, Space
from .surrogate import Features, features, log_mults, regression

_SIDES = range(20, 49)  # of images near enough to those that were measured
_MOST_TRIALS = 32
_CLASSES = 10
_PARENTS_PER_CEILING = 8


class Experience:
    """A net's worth is the log of the multiplications that an average net needs to do as well."""

    def __init__(self, without: str = "") -> None:
        """`without` names a dataset to forget, for a fair measurement on it."""
        lines = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text().splitlines())
        self.datasets = list[str]()
        self._genomes, nets, gains = list[Genome](), [], []
        for (name, shape), trials in groupby(lines, lambda line: line[:2]):
            if name != without:
                _, _, losses, plain = zip(*trials, strict=True)
                space, genomes = OpenSpace(Shape(*shape), _CLASSES, Limits()), list(map(Genome.from_plain, plain))
                nets += (own := [features(space.graph(genome)) for genome in genomes])
                gains += _gains(log_mults(own), np.log(losses)).tolist()
                self._genomes += genomes
                self.datasets.append(name)
        self._gain, self._log_mults = regression(nets, gains, tuned=False), log_mults(nets)
        self._smoothed = self._gain(nets)[0]

    @staticmethod
    def suits(space: Space, schedule: Schedule) -> bool:
        """Short trainings favour shallow nets, so a search with time to look for itself is better left alone."""
        is_short = schedule.timed and schedule.trials <= _MOST_TRIALS
        return is_short and isinstance(space, OpenSpace) and all(side in _SIDES for side in space.shape[:2])

    def worth(self, nets: Sequence[Features]) -> NDArray[np.float64]:
        """Less for a net that is unlike any that was measured."""
        gain, spread = self._gain(nets)
        return log_mults(nets) + gain - spread

    def parents(self, space: Space, ceiling: float, rng: Generator) -> list[Genome]:
        """The best nets of about that cost, brought to it and to the space's shapes."""
        merit = self._smoothed - 0.5 * abs(self._log_mults - math.log(ceiling)) + rng.normal(0, 0.1, len(self._genomes))
        best = [self._genomes[index] for index in np.argsort(-merit)[:_PARENTS_PER_CEILING]]
        return [space.sized(_within_shapes(space, genome, rng), ceiling, rng) for genome in best]


def _gains(costs: NDArray[np.float64], losses: NDArray[np.float64]) -> NDArray[np.float64]:
    """Both are logs. Counting in cost puts datasets on one scale; how bad the bad nets are matters little."""
    slope, offset = np.polyfit(costs, losses, 1)
    return ((losses - offset) / slope - costs).clip(min=-1.5)


def _within_shapes(space: Space, genome: Genome, rng: Generator) -> Genome:
    stages = (
        stage
        if set(stage.kernels) <= set(space.shapes)
        else replace(stage, kernels=space.mix(index, len(stage.kernels), rng))
        for index, stage in enumerate(genome.stages)
    )
    return replace(genome, stages=tuple(stages))
