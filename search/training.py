"""One candidate's training, as a worker runs it."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.graph import Graph
from ..core.network import FloatNetwork
from ..data.dataset import Dataset
from ..quant import quantised_model
from ..train.inference import as_teacher, float_scores
from ..train.lanes import compile_kernels
from ..train.loop import Diverged, Recipe, Report, Trained, fit, training_device
from ..train.modules import Start
from .genome import Genome
from .journal import Evaluation, Round
from .spaces import Limits

_FEWEST_VALIDATION_IMAGES = 1000
_LEAST_SHARE_OF_TIME = 0.25  # a job that begins so late that it has less would only mislead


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
    teacher: FloatNetwork | NDArray[np.floating] | None = None
    deadline: float = math.inf
    """For the training, as a `time.time()`: a job that a cluster has to begin again must not overrun."""

    def failed(self) -> Evaluation:
        return self.scored(math.inf, 0, 0)

    def scored(self, loss: float, accuracy: float, epochs: float, **more: Any) -> Evaluation:
        return Evaluation(self.round, self.number, self.genome, loss, accuracy, epochs, **more)

    def run(self, dataset: Dataset, report: Report) -> Evaluation:
        began = time.monotonic()
        if (trained := self._trained(dataset, report)) is None:
            return self.failed()
        speed = trained.epochs / (time.monotonic() - began)
        # Validation must not outlast a short trial's training. All trials of a search plan the same epochs.
        brief = self.recipe and self.round == "trial" and self.recipe.epochs * len(dataset.train.targets)
        images, labels = dataset.validation.take(
            slice(max(_FEWEST_VALIDATION_IMAGES, int(brief / 5)) if brief else None)
        )
        scores = float_scores(trained.network, images)
        if not np.isfinite(scores).all():
            return self.failed()
        loss = dataset.task.validation_loss(scores, labels)
        if self.round != "final":
            taught = (
                float_scores(trained.network, dataset.train.inputs).astype(np.float16)
                if self.round == "teacher"
                else None
            )
            return self.scored(
                loss, dataset.measure(scores, labels), trained.epochs, epochs_per_second=speed, scores=taught
            )
        model = quantised_model(trained.network, dataset, self.seed)
        if not self.limits.admit_trained(model.network):
            return self.failed()
        return self.scored(loss, model.origin.validated, trained.epochs, model=model)

    def _trained(self, dataset: Dataset, report: Report) -> Trained | None:
        if self.recipe is None:
            return self.start and Trained(self.start.network, 0)
        seconds = min(self.recipe.seconds, self.deadline - time.time())
        if seconds <= max(0, _LEAST_SHARE_OF_TIME * self.recipe.seconds) < math.inf:
            return None
        recipe, teacher = (
            replace(self.recipe, seconds=seconds),
            None if self.teacher is None else as_teacher(self.teacher),
        )
        try:
            return fit(self.graph, dataset, recipe, seed=self.seed, report=report, start=self.start, teacher=teacher)
        except (Diverged, torch.OutOfMemoryError):
            return None


def warm_up() -> None:
    """What a process does only once must not come out of a timed training."""
    compile_kernels()
    convolution = torch.nn.Conv2d(1, 1, 1, device=(device := training_device()))
    convolution(torch.zeros(1, 1, 1, 1, device=device)).backward()
    torch.optim.AdamW(convolution.parameters(), fused=True).step()
