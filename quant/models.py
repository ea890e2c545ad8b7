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
from .calibration import Calibrated, calibrate
from .evolution import Strategy, thesis_bins
from .fine_tuning import TrainableIntegers, fine_tune
from .layer import LINEAR, Method
from .widths import C8F4, Widths

_MOST_EPOCHS = 30
_VALIDATION_MARGIN = 1.2  # the time kept for validating the fine-tuned network, over that of the first validation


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


def calibrated(
    floats: FloatNetwork, dataset: Dataset, widths: Widths, method: Method, seed: int = 0, progress: Progress = silent
) -> Calibrated:
    inputs = dataset.train.inputs
    inputs = inputs[np.random.default_rng(seed).permutation(len(inputs))] if seed else inputs
    shifts_together = dataset.task.shifts_together
    return calibrate(
        floats, inputs, widths, method, progress, encoding=dataset.encoding, shifts_together=shifts_together
    )


def quantised_model(
    floats: FloatNetwork, dataset: Dataset, seed: int, how: Quantisation | None = None, progress: Progress = silent
) -> Model:
    how = how or Quantisation()
    if isinstance(how.method, Strategy):
        widths = how.widths if how.widths.bias else replace(how.widths, biases_as_weights=True)
        start = calibrated(floats, dataset, widths, LINEAR, seed, progress)
        network, genome = thesis_bins(floats, start, dataset, how.method, np.random.default_rng(seed), progress)
    else:
        start = calibrated(floats, dataset, how.widths, how.method, seed, progress)
        network, genome = start.network, {}
    network = network.with_macs(how.macs)
    score_step = start.score_step
    del start

    began = time.monotonic()
    progress("Validating")
    model = finished_model(floats, network, score_step, dataset, seed)
    model = replace(model, bins={key: tuple(genes.tolist()) for key, genes in genome.items()})
    now = time.monotonic()
    seconds = how.deadline - now - _VALIDATION_MARGIN * (now - began)
    if not how.fine_tunes or seconds <= 0:
        return model
    student = TrainableIntegers(network, score_step, every_layer=how.teacher is not None)
    recipe = Recipe(how.epochs or _MOST_EPOCHS, seconds)
    network = network.with_parameters(fine_tune(student, how.teacher or floats, dataset, recipe, seed, progress))
    progress("Validating")
    tuned = finished_model(floats, network, score_step, dataset, seed)
    if dataset.metric.merit(tuned.origin.validated) > dataset.metric.merit(model.origin.validated):
        return replace(tuned, origin=replace(tuned.origin, fine_tuned=True))
    return model


def finished_model(floats: FloatNetwork, network: Network, score_step: float, dataset: Dataset, seed: int) -> Model:
    """Lets the task complete the networks, and measures the result on the validation split."""
    inputs, targets = dataset.validation
    codes = network.encoding.rounded(inputs)
    scores = golden.run(network, codes)
    task, floats, finished = dataset.task.finish(floats, network, score_step, scores.astype(np.int64), targets)
    if finished is not network:
        scores = golden.run(finished, codes)
    origin = Origin(
        data_name=dataset.name,
        data_sha256=dataset.sha256,
        split_seed=dataset.split_seed,
        split_version=dataset.split_version,
        seed=seed,
        metric=dataset.metric.key,
        validation=dataset.figures(scores * score_step, targets),
    )
    return Model(floats, finished, task, score_step, origin)
