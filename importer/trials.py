"""Runs an imported model on labelled samples, to choose its preprocessing and to see that it fits the labels."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from ..core.encoding import Numbers
from ..core.errors import BadInput
from ..core.network import Integers
from ..core.system.progress import Progress
from ..core.tasks import Classify, Regress, Scores
from ..core.tasks.anomaly import ANOMALOUS, NORMAL
from ..core.tasks.metrics import AUC
from ..data import Dataset, Samples
from ..train.inference import float_scores
from .classes import ClassOrder, is_clearly_better, likely_places
from .files import SourceModel
from .outputs import as_class_scores, ask_for_task
from .preprocessing import Preprocessing, could_be_bgr

_SAMPLES = 1000
_SAME_ACCURACY = 0.005  # accuracies this close are told apart by the loss
_SAME_LOSS = 1.02  # and then the more usual choice wins
_SMOOTHING = 1e-4  # makes logits that are hundreds of times too large count against a choice
_BGR_GAIN = 0.02
_CLEARLY_LESS_ERROR = 0.8
_CLEARLY_LESS_AUC_ERROR = 0.5
_GUESSING_AUC = 0.5
_ABOVE_CHANCE = 0.2  # of the way from guessing to always right
_WELL_ABOVE_CHANCE = 0.5  # the best of all orders gets some way even for a model that knows nothing


class _ClassTrial(NamedTuple):
    preprocessing: Preprocessing
    answers: Integers
    places: Integers
    """The score that each of the data's classes seems to have."""
    right: NDArray[np.bool_]
    """Which samples the model gets right with those places."""
    loss: float

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())


class Trials:
    """Each method gives the best of the `candidates`, or refuses the model."""

    def __init__(
        self,
        source: SourceModel,
        dataset: Dataset,
        tensor: str,
        candidates: Sequence[Preprocessing],
        progress: Progress,
    ) -> None:
        """`tensor` is the first output, as its task reads it."""
        self.source = source
        self.dataset = dataset
        self.tensor = tensor
        self.candidates = candidates
        self.samples = dataset.validation.take(slice(_SAMPLES))
        if isinstance(dataset.task, Classify | Regress):
            more = dataset.train.take(slice(_SAMPLES - len(self.samples.targets)))
            self.samples = Samples(*map(np.concatenate, zip(self.samples, more, strict=True)))
        self.scores = []
        for index, candidate in enumerate(candidates):
            progress("Choosing the preprocessing", index / len(candidates))
            self.scores.append(self._scores(candidate))

    def for_classes(self, order: ClassOrder) -> Preprocessing:
        """Each candidate is judged in the order of classes that suits it best, so a wrong order cannot mislead."""
        trials = [self._class_trial(*pair, order) for pair in zip(self.candidates, self.scores, strict=True)]
        best = self._with_best_colours(self._best(trials, order), order)
        is_moved = not np.array_equal(best.places, order.places)
        skill = self._skill(order.places[self.samples.targets] == best.answers)
        if is_moved and not order.is_confirmed and (skill > _ABOVE_CHANCE or self._knows(best)):
            raise self._wrong_order(best, order)
        if skill < _ABOVE_CHANCE:
            raise self._wrong_order(best, order) if is_moved and self._knows(best) else self._guessing(best, order)
        return best.preprocessing

    def for_values(self) -> Preprocessing:
        task = self.dataset.task
        targets = self.samples.targets
        assert isinstance(task, Regress)
        if self.scores[0].shape[1] != task.width:
            raise BadInput(
                f"{self.source.name} predicts {self.scores[0].shape[1]} values, and {self.dataset.name} has "
                f"{task.width} for each sample; give the data that it was trained on"
            )
        errors = [_rms((scores - targets) / task.scale) for scores in self.scores]
        best = int(np.argmin(errors)) if min(errors) < _CLEARLY_LESS_ERROR * errors[0] else 0
        if errors[best] > _rms((targets - targets.mean(axis=0)) / task.scale):
            raise BadInput(
                f"{self.source.name} has an RMSE of {_rms(self.scores[best] - targets):.4g} on {self.dataset.name} "
                f"with the input {self._text(self.candidates[best])}, and guessing the mean has "
                f"{_rms(targets - targets.mean(axis=0)):.4g}; give the --mean and --std that it was trained with, "
                "and labels in the units of its outputs"
            )
        return self.candidates[best]

    def for_anomalies(self) -> Preprocessing:
        """Only real anomalies say anything about a detector that was made elsewhere."""
        targets = self.samples.targets
        aucs = [self.dataset.figures(scores.repeat(2, axis=1), targets)[AUC.key] for scores in self.scores]
        errors = [1 - auc for auc in aucs if isinstance(auc, float)]
        is_other_better = min(errors) < _CLEARLY_LESS_AUC_ERROR * min(errors[0], _GUESSING_AUC)
        best = int(np.argmin(errors)) if is_other_better else 0
        if errors[best] > _GUESSING_AUC:
            raise BadInput(
                f"{self.source.name} has an AUC of {1 - errors[best]:.3f} on {self.dataset.name}, and guessing has "
                f"{_GUESSING_AUC}; its score must be higher for an anomaly, so negate it, "
                "or check --normal, --mean and --std"
            )
        return self.candidates[best]

    def require_logit(self) -> None:
        """One bare output beside two labels is no logit if it comes close to the labels themselves."""
        assert isinstance(self.dataset.task, Classify)
        try:
            labels = np.array(self.dataset.task.classes, float)[self.samples.targets]
        except ValueError:
            return
        if any(_rms(scores[:, 0] - labels) < labels.std() for scores in self.scores):
            raise ask_for_task(self.source, "its one output comes close to the labels' own numbers")

    def _scores(self, candidate: Preprocessing) -> Scores:
        network = candidate.translated(self.source, self.dataset.encoding, [self.tensor]).network
        return np.nan_to_num(float_scores(network, self.samples.inputs)).astype(np.float64)

    def _class_trial(self, candidate: Preprocessing, scores: Scores, order: ClassOrder) -> _ClassTrial:
        logs = log_softmax(as_class_scores(scores), axis=1)
        answers = logs.argmax(axis=1)
        places = likely_places(answers, self.samples.targets, order)
        wanted = places[self.samples.targets]
        loss = -float(logs[np.arange(len(logs)), wanted].mean() + _SMOOTHING * logs.mean())
        return _ClassTrial(candidate, answers, places, answers == wanted, loss)

    def _best(self, trials: list[_ClassTrial], order: ClassOrder) -> _ClassTrial:
        highest = max(trial.accuracy for trial in trials)
        level = [trial for trial in trials if trial.accuracy >= highest - _SAME_ACCURACY]
        level = [trial for trial in level if np.array_equal(trial.places, order.places)] or level
        least = min(trial.loss for trial in level)
        best = next(trial for trial in level if trial.loss <= _SAME_LOSS * least)
        # Numbers go in as the user gives them, unless the model is clearly better on others.
        if isinstance(self.dataset.encoding, Numbers):
            # Some scaling gets a little way even on data in the wrong units, which no model was trained on.
            is_own_scaling = _beats(best, trials[0], order) and self._knows(best)
            return best if is_own_scaling else trials[0]
        return best

    def _with_best_colours(self, rgb: _ClassTrial, order: ClassOrder) -> _ClassTrial:
        graph = rgb.preprocessing.translated(self.source, self.dataset.encoding, [self.tensor]).network.graph
        if not could_be_bgr(self.dataset, graph):
            return rgb
        swapped = replace(rgb.preprocessing, is_bgr=True)
        bgr = self._class_trial(swapped, self._scores(swapped), order)
        gain = max(_BGR_GAIN, 1 / math.sqrt(len(rgb.right)))
        return bgr if bgr.accuracy > rgb.accuracy + gain or _mends_order(bgr, rgb, order) else rgb

    def _skill(self, right: NDArray[np.bool_]) -> float:
        """How far the model gets from guessing to always being right."""
        accuracy, chance = self._balanced(right)
        return (accuracy - chance) / (1 - chance)

    def _knows(self, trial: _ClassTrial) -> bool:
        return self._skill(trial.right) > _WELL_ABOVE_CHANCE

    def _balanced(self, right: NDArray[np.bool_]) -> tuple[float, float]:
        """The mean recall, and what guessing gets. On unbalanced data, plain accuracy would make that hard to beat."""
        labels = self.samples.targets
        present = np.unique(labels)
        return float(np.mean([right[labels == label].mean() for label in present])), 1 / max(2, len(present))

    def _wrong_order(self, trial: _ClassTrial, order: ClassOrder) -> BadInput:
        assumed = (order.places[self.samples.targets] == trial.answers).mean()
        names = order.moved_to(trial.places)
        error = BadInput(
            f"the scores of {self.source.name} seem to be in another order than the classes of {self.dataset.name}: "
            f"it gets {assumed:.1%} right as they stand, and {trial.accuracy:.1%} in the order that its answers "
            f"suggest. If that is its order, confirm it with --classes {shlex.quote(','.join(names))}"
        )
        error.details = {"classes": list(names)}
        return error

    def _guessing(self, trial: _ClassTrial, order: ClassOrder) -> BadInput:
        accuracy, chance = self._balanced(order.places[self.samples.targets] == trial.answers)
        return BadInput(
            f"{self.source.name} gets {accuracy:.1%} of {self.dataset.name} right with the input "
            f"{self._text(trial.preprocessing)}, and guessing gets {chance:.1%}; give the data, the --mean and the "
            "--std that it was trained with, and --task if it is no classifier"
        )

    def _text(self, candidate: Preprocessing) -> str:
        return candidate.text(self.dataset.encoding)


def has_real_anomalies(dataset: Dataset) -> bool:
    return {NORMAL, ANOMALOUS} <= set(dataset.validation.targets[:_SAMPLES].tolist())


def _beats(trial: _ClassTrial, other: _ClassTrial, order: ClassOrder) -> bool:
    return is_clearly_better(trial.right, other.right) or _mends_order(trial, other, order)


def _mends_order(trial: _ClassTrial, other: _ClassTrial, order: ClassOrder) -> bool:
    """Whether it is as accurate as the other, and unlike that one needs no other order of the classes."""
    fits, other_fits = (np.array_equal(each.places, order.places) for each in (trial, other))
    return fits and not other_fits and trial.accuracy >= other.accuracy - _SAME_ACCURACY


def _rms(values: NDArray[np.floating]) -> float:
    return math.sqrt(np.square(values).mean())
