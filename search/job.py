"""One candidate's training, as a worker runs it."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import assert_never

import numpy as np
import torch

from ..core.model import Model
from ..core.network import FloatNetwork
from ..core.system.tuning import release_freed_memory
from ..core.tasks import Scores
from ..core.tasks.classify import has_rare_class
from ..data.dataset import Dataset
from ..data.parts import Samples
from ..quant import LosesTooMuch, quantised_model
from ..quant.models import Quantiser
from ..train.inference import as_teacher, float_scores
from ..train.lanes import compile_kernels
from ..train.loop import Diverged, Recipe, Report, Trained, fit, training_device
from ..train.modules import Start
from .genome import Genome
from .journal import Evaluation, Round, metric_values
from .quantising import integer_scores, tuned_model
from .spaces import AtRate, Design, Objective

FOLDS = 3
_FEWEST_VALIDATION_SAMPLES = 1000
_TRAINED_PER_VALIDATED_SAMPLE = 5
_LEAST_SHARE_OF_TIME = 0.25  # a job that begins so late that it has less would only mislead
_TUNING_SHARE = 0.12  # of a finalist's time, if it is trained through its quantiser


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    round: Round
    number: int
    genome: Genome
    design: Design
    recipe: Recipe | None
    """Without a recipe, `start` is measured as it is."""
    seed: int = 0
    objective: Objective = field(default_factory=Objective)
    start: Start | None = None
    """The weights to begin with, if they are not random."""
    teacher: FloatNetwork | Scores | None = None
    deadline: float = math.inf
    """The `time.time()` by which training must end, even if a cluster has to begin the job again."""

    def failure(self) -> Evaluation:
        return Evaluation(self.round, self.number, self.genome)

    def run(self, dataset: Dataset, report: Report) -> Evaluation:
        if self.round == "fold":
            dataset = fold_split(dataset, self.number % FOLDS)
        began = time.monotonic()
        trained = self._trained(dataset, report)
        if trained is None:
            return self.failure()
        epochs_per_second = trained.epochs / (time.monotonic() - began)
        inputs, targets = samples = self._validation_samples(dataset)
        scores = float_scores(trained.network, inputs)
        if not np.isfinite(scores).all():
            return self.failure()
        if self.objective.picks_widths and self.round in ("trial", "semi-final", "fold"):
            scores = integer_scores(trained.network, self.design, dataset, samples)
        measured = Evaluation(
            self.round,
            self.number,
            self.genome,
            loss=dataset.task.validation_loss(scores, targets),
            figures=metric_values(dataset.figures(scores, targets)),
            epochs=trained.epochs,
            epochs_per_second=epochs_per_second,
        )
        match self.round:
            case "trial" | "semi-final":
                return measured
            case "fold":
                return replace(measured, scores=scores)
            case "teacher":
                training_scores = float_scores(trained.network, dataset.train.inputs)
                return replace(measured, scores=training_scores.astype(np.float16))
            case "final":
                release_freed_memory()
                try:
                    model = self._model(trained.network, dataset)
                except LosesTooMuch as error:
                    return replace(self.failure(), epochs=trained.epochs, cause=str(error))
                if not model or not self.objective.admits_trained(model.network):
                    return self.failure()
                figures = metric_values(model.origin.validation)
                return replace(
                    measured, figures=figures, model=model, scores=scores, figure=self.objective.figure(model.network)
                )
            case _:
                assert_never(self.round)

    def _model(self, floats: FloatNetwork, dataset: Dataset) -> Model | None:
        if not isinstance(self.objective, AtRate) or self.recipe is None:
            return quantised_model(floats, dataset, self.seed)
        deadline = time.monotonic() + self.deadline - time.time()
        return tuned_model(Quantiser(floats, dataset, self.seed), self.design, self.objective, deadline)

    def _trained(self, dataset: Dataset, report: Report) -> Trained | None:
        """Gives None if the training diverges, runs out of memory or begins too late."""
        if self.recipe is None:
            return Trained(self.start.network, epochs=0) if self.start else None
        seconds = min(self.recipe.seconds, self.deadline - time.time())
        if math.isfinite(self.recipe.seconds) and seconds <= max(0, _LEAST_SHARE_OF_TIME * self.recipe.seconds):
            return None
        if self.objective.picks_widths and self.round == "final":
            seconds *= 1 - _TUNING_SHARE
        recipe = replace(self.recipe, seconds=seconds)
        teacher = None if self.teacher is None else as_teacher(self.teacher)
        try:
            return fit(
                self.design.graph, dataset, recipe, seed=self.seed, report=report, start=self.start, teacher=teacher
            )
        except Diverged, torch.OutOfMemoryError:
            return None

    def _validation_samples(self, dataset: Dataset) -> Samples:
        """A trial takes only some, or validating would outlast its training. All trials take the same ones."""
        validation = dataset.validation
        # A part of the split could lack a rare class, or every anomaly.
        has_rare_targets = has_rare_class(dataset.task.strata(validation.targets))
        if self.round != "trial" or self.recipe is None or has_rare_targets:
            return validation
        trained_samples = self.recipe.epochs * len(dataset.train.targets)
        count = max(_FEWEST_VALIDATION_SAMPLES, int(trained_samples / _TRAINED_PER_VALIDATED_SAMPLE))
        return validation.take(slice(count))


def fold_split(dataset: Dataset, fold: int) -> Dataset:
    """Validates on one fold of the training split, with each stratum dealt out evenly, and trains on the others."""
    order = np.argsort(dataset.task.strata(dataset.train.targets), kind="stable")
    is_held_out = order.argsort() % FOLDS == fold
    train, validation = (dataset.train.take(np.flatnonzero(part)) for part in (~is_held_out, is_held_out))
    return replace(dataset, train=train, validation=validation)


def warm_up() -> None:
    """What a process does only once must not come out of a timed training."""
    compile_kernels()
    device = training_device()
    convolution = torch.nn.Conv2d(1, 1, 1, device=device)
    convolution(torch.zeros(1, 1, 1, 1, device=device)).backward()
    torch.optim.AdamW(convolution.parameters(), fused=True).step()
