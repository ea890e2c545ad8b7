"""One candidate's training, as a worker runs it."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ..core import golden
from ..core.graph import Graph
from ..core.network import FloatNetwork, Integers
from ..quant import Method, Quantisation, quantised_model
from ..train.dataset import Dataset
from ..train.inference import float_scores, teaching
from ..train.lanes import compile_kernels
from ..train.loop import Diverged, Recipe, Report, Trained, fit
from ..train.modules import Start
from .genome import Genome
from .journal import Evaluation, Round
from .spaces import Limits

_QUICK = Quantisation(method=Method(evolve=False))
_FEWEST_VALIDATION_IMAGES = 1000


@dataclass(frozen=True)
class Job:
    round: Round
    number: int
    genome: Genome
    graph: Graph
    recipe: Recipe | None
    """None takes `start` as it is."""
    seed: int
    limits: Limits
    start: Start | None = None
    teacher: FloatNetwork | None = None
    deadline: float = math.inf
    """For the training, as a `time.time()`: a job that a cluster has to begin again must not overrun."""

    def failed(self) -> Evaluation:
        return Evaluation(self.round, self.number, self.genome, math.inf, 0, 0)

    def run(self, dataset: Dataset, report: Report) -> Evaluation:
        try:
            trained = self._trained(dataset, report)
        except Diverged:
            return self.failed()
        # Validation must not outlast a short trial's training.
        count = max(_FEWEST_VALIDATION_IMAGES, round(trained.epochs * len(dataset.train.labels) / 5))
        images, labels = dataset.validation.take(slice(count))
        scores = float_scores(trained.network, images)
        if not np.isfinite(scores).all():
            return self.failed()
        found = replace(self.failed(), loss=calibrated_loss(scores, labels), epochs=trained.epochs)
        if self.round != "final":
            return replace(found, accuracy=golden.accuracy(scores, labels))
        model = quantised_model(trained.network, dataset, self.seed, _QUICK)
        if not self.limits.admit_trained(model.network):
            return self.failed()
        return replace(found, accuracy=model.origin.validation_accuracy, model=model)

    def _trained(self, dataset: Dataset, report: Report) -> Trained:
        if self.recipe is None:
            assert self.start
            return Trained(self.start.network, 0)
        recipe = replace(self.recipe, seconds=max(0.01, min(self.recipe.seconds, self.deadline - time.time())))
        teacher = self.teacher and teaching(self.teacher)
        return fit(self.graph, dataset, recipe, seed=self.seed, report=report, start=self.start, teacher=teacher)


def calibrated_loss(scores: NDArray[np.float32], labels: Integers) -> float:
    """Cross-entropy at the best temperature, so that a net is not judged by how confident its training left it."""

    def loss(log_scale: float) -> float:
        return -float(log_softmax(scores * math.exp(log_scale), 1)[np.arange(len(labels)), labels].mean())

    return float(minimize_scalar(loss, bounds=(-2, 0.7), options={"xatol": 0.02}).fun)


def warm_up() -> None:
    """What a process does only once must not come out of a timed training."""
    compile_kernels()
    torch.optim.AdamW([torch.zeros(1)])
