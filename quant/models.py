"""Completes a trained float network into a model."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..core import golden
from ..core.mac import Mac
from ..core.model import Model, Origin
from ..core.network import FloatNetwork, Network
from ..core.system.progress import Progress, silent
from ..data.dataset import Dataset
from ..train.loop import Recipe
from .calibration import calibrate
from .evolution import Strategy, polished_bins, thesis_bins
from .fine_tuning import IntegerClassifier, fine_tune
from .layer import LINEAR, Method
from .widths import C8F4, Widths

_MOST_EPOCHS = 30


@dataclass(frozen=True)
class Quantisation:
    widths: Widths = C8F4
    method: Method | Strategy = field(default_factory=Method)
    """A strategy selects the thesis's method."""
    macs: Mapping[str, Mac] = field(default_factory=dict)
    epochs: float = 0
    deadline: float = math.inf
    """A `time.monotonic()`. Either this or `epochs` asks for fine-tuning, which is kept if it validates better."""
    teacher: FloatNetwork | None = None
    """What fine-tuning learns from, if not the float network itself; every layer is then trained."""

    @property
    def fine_tunes(self) -> bool:
        return self.epochs > 0 or math.isfinite(self.deadline)


def quantised_model(
    floats: FloatNetwork, dataset: Dataset, seed: int, how: Quantisation | None = None, progress: Progress = silent
) -> Model:
    how, rng = how or Quantisation(), np.random.default_rng(seed)
    images = dataset.train.inputs[rng.permutation(len(dataset.train.targets))] if seed else dataset.train.inputs
    if isinstance(how.method, Strategy):
        widths = how.widths if how.widths.bias else replace(how.widths, biases_as_weights=True)
        start = calibrate(floats, images, widths, LINEAR, progress)
        network, genome = thesis_bins(floats, start, dataset.validation, how.method, rng, progress)
    else:
        start = calibrate(floats, images, how.widths, how.method, progress)
        network, genome = start.network, {}
        if how.method.evolve:
            network, genome = polished_bins(floats, start, dataset.validation, rng, progress)
    network, score_step = replace(network.with_macs(how.macs), input_map=dataset.input_map), start.score_step
    del start, images

    def validated(candidate: Network) -> float:
        progress("Validating")
        return golden.accuracy(golden.run(candidate, dataset.validation.inputs), dataset.validation.targets)

    began, accuracy, kept = time.monotonic(), validated(network), False
    seconds = how.deadline - (now := time.monotonic()) - 1.2 * (now - began)
    if how.fine_tunes and seconds > 0:
        student = IntegerClassifier(network, score_step, every_layer=how.teacher is not None)
        recipe = Recipe(how.epochs or _MOST_EPOCHS, seconds)
        tuned = network.with_parameters(fine_tune(student, how.teacher or floats, dataset, recipe, seed, progress))
        if (better := validated(tuned)) > accuracy:
            network, accuracy, genome, kept = tuned, better, {}, True
    made_with = dataset.name, dataset.sha256, dataset.split_seed, seed
    origin = Origin(*made_with, accuracy, labelled=dataset.labelled, fine_tuned=kept)
    bins = {key: tuple(genes.tolist()) for key, genes in genome.items()}
    return Model(floats, network, dataset.classes, origin, dataset.columns, bins)
