"""Tells a real difference between two finalists from the noise of the samples that they were measured on.

A small validation split can tell hardly any nets apart, so the finalists in doubt are then cross-validated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.tasks import Anomaly, Scores, Targets
from ..data.dataset import Dataset
from .dispatcher import Dispatcher, Entrant
from .finals import best_recipe
from .job import FOLDS, fold_split
from .journal import Evaluation

_RESAMPLES = 200
_STANDARD_ERRORS = 1.28  # of two equally good nets, one seems this much worse one time in ten
_FEWEST_SAMPLES_TO_TRUST = 1000
_FOLD_SHARE = 0.2  # of a finalist's epochs
_FOLDS_END = 0.97  # of the budget


class Gap(NamedTuple):
    """Both are in the unit of `--max-loss`."""

    lost: float
    noise: float
    """A loss up to this could be chance."""


def gap(dataset: Dataset, best: Scores, other: Scores, targets: Targets) -> Gap:
    """A paired bootstrap: both nets are measured on the same resamples, which keep each stratum's size."""
    rng = np.random.default_rng(0)
    strata = dataset.task.strata(targets)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]

    def lost(places: np.ndarray) -> float:
        return dataset.metric.lost(*(dataset.measure(scores[places], targets[places]) for scores in (best, other)))

    resampled = [lost(np.concatenate([rng.choice(each, len(each)) for each in members])) for _ in range(_RESAMPLES)]
    spread = float(np.std(resampled)) if np.isfinite(resampled).all() else 0
    return Gap(lost(np.arange(len(targets))), _STANDARD_ERRORS * spread)


def is_within_noise(dataset: Dataset, best: Evaluation, other: Evaluation, folds: Sequence[Evaluation] = ()) -> bool:
    """Whether the other finalist is not measurably worse than the best. Their folds count if both have them all."""
    metric = dataset.metric
    if best.scores is None or other.scores is None:
        return False
    targets = dataset.validation.targets
    of_best, of_other = (
        [each.scores for each in folds if each.genome == net.genome and each.scores is not None]
        for net in (best, other)
    )
    if len(of_best) == len(of_other) == FOLDS:
        fold_targets = [fold_split(dataset, fold).validation.targets for fold in range(FOLDS)]
        scores = np.vstack([best.scores, *of_best]), np.vstack([other.scores, *of_other])
        pooled = gap(dataset, *scores, np.concatenate([targets, *fold_targets]))
        return pooled.lost <= max(pooled.noise, metric.negligible_loss)
    # The scores are the float networks', but the loss that counts is between the integer ones.
    lost = metric.lost(best.figures[metric.key], other.figures[metric.key])
    return lost <= gap(dataset, best.scores, other.scores, targets).noise


def cross_validate(dispatcher: Dispatcher, dataset: Dataset, front: Sequence[Evaluation]) -> None:
    """Trains the nets of the front that are in doubt on folds of the training split, if the time allows.

    `front` ends with its best net.
    """
    schedule = dispatcher.schedule
    # An ancestor or a table's teacher has seen every fold, and a detector's training split has no real anomalies.
    has_honest_folds = not (dispatcher.space.ancestor or schedule.has_transfer_set or isinstance(dataset.task, Anomaly))
    if not schedule.timed or not has_honest_folds or len(dataset.validation.targets) >= _FEWEST_SAMPLES_TO_TRUST:
        return
    *cheaper, best = front
    in_doubt = [each for each in cheaper if is_within_noise(dataset, best, each)]
    epochs = _FOLD_SHARE * schedule.most_finalist_epochs
    seconds = sum(FOLDS * epochs / each.epochs_per_second for each in (*in_doubt, best)) / schedule.workers
    if in_doubt and seconds < schedule.seconds_until(_FOLDS_END):
        recipe = best_recipe(dispatcher.space, epochs)
        entrants = [Entrant(each.genome, recipe) for each in (*in_doubt, best) for _ in range(FOLDS)]
        dispatcher.begin("fold", len(entrants))
        dispatcher.train_in_turns(entrants, _FOLDS_END)
