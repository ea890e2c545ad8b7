"""Distillation for regression on a small table, where a net on its own would learn the noise.

A Gaussian process and boosted trees learn more from a few hundred rows than a net does. Their blend labels a transfer
set of made-up rows, and every net trains on that. The teacher learns from the training split alone.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..core.system.progress import Progress
from ..core.system.tuning import one_thread, train_on_one_thread
from ..core.tasks import Regress
from ..data.dataset import Dataset
from ..data.parts import Samples
from ..data.transfer_set import mixed_rows
from ..train.gaussian_process import MOST_TUNING_ROWS, GaussianProcess, Rows

_TAUGHT_ROWS = range(30, 2500)  # the process takes memory in the square of their number
_MOST_INPUTS = 100
_MOST_SHARE_OF_BUDGET = 0.15
_MOST_SECONDS = 120
# These estimate one target's time. Nothing is measured, so that a search decides the same after a stop.
_SECONDS_TO_TUNE = 2
_SECONDS_PER_ROW = 2e-3
_SECONDS_PER_CELL = 2e-4

_MIXED_PER_REAL_ROW = 80
_MOST_MIXED_ROWS = 60_000
_FOLDS = 3
_PROCESS_OPTIMISM = 1.05  # its kernel was tuned on the held-out rows too, so its errors there are too small
_SEEDS = 1 << 32

_PLAIN_UNITS = (64, 32)
_PLAIN_STEPS = 300
_CLEARLY_LOWER_LOSS = 0.8


def pays_to_teach(dataset: Dataset, budget_seconds: float) -> bool:
    rows, inputs = len(dataset.train.targets), dataset.shape.size
    is_small_table = dataset.shape.pixels == 1 and rows in _TAUGHT_ROWS and inputs <= _MOST_INPUTS
    if not isinstance(dataset.task, Regress) or not is_small_table:
        return False
    tuning = _SECONDS_TO_TUNE * min(1, rows / MOST_TUNING_ROWS) ** 2
    seconds = dataset.task.width * (tuning + rows * (_SECONDS_PER_ROW + inputs * _SECONDS_PER_CELL))
    return seconds <= min(_MOST_SECONDS, _MOST_SHARE_OF_BUDGET * budget_seconds)


def with_transfer_set(dataset: Dataset, seed: int, progress: Progress) -> Dataset | None:
    """The training split becomes its own rows and many made-up ones, all with the teacher's answers as targets.

    Gives None if a plain net validates clearly better than the teacher, as it can on a table with little noise.
    """
    rng = np.random.default_rng(seed)
    rows = dataset.train.inputs[:, 0, 0]
    teachers: list[Teacher] = []

    def scores(inputs: Rows) -> Rows:
        return np.column_stack([teacher.predict(inputs) for teacher in teachers])

    with _repeatable_sums():
        for values in dataset.task.training_targets(dataset.train.targets).T:
            progress("Fitting the teacher", len(teachers) / dataset.task.width)
            teachers.append(Teacher(rows, values, int(rng.integers(_SEEDS))))
        held_out, targets = dataset.validation
        loss = dataset.task.validation_loss(scores(held_out[:, 0, 0]), targets)
        if _plain_net_loss(dataset, int(rng.integers(_SEEDS))) < _CLEARLY_LOWER_LOSS * loss:
            return None
        count = min(_MOST_MIXED_ROWS, _MIXED_PER_REAL_ROW * len(rows))
        transfer = np.concatenate([rows, mixed_rows(rows, count, dataset.encoding.columns, rng)])
        return replace(dataset, train=Samples(transfer[:, None, None], dataset.task.answers(scores(transfer))))


def _plain_net_loss(dataset: Dataset, seed: int) -> float:
    """The validation loss of a small net that has learnt from the real rows alone."""
    net = MLPRegressor(hidden_layer_sizes=_PLAIN_UNITS, solver="lbfgs", max_iter=_PLAIN_STEPS, random_state=seed)
    model = make_pipeline(StandardScaler(), net)
    values = dataset.task.training_targets(dataset.train.targets)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(dataset.train.inputs[:, 0, 0], values.squeeze())
    inputs, targets = dataset.validation
    return dataset.task.validation_loss(np.reshape(model.predict(inputs[:, 0, 0]), targets.shape), targets)


class Teacher:
    """For one target. The trees get the share of the blend that gives the least squared error on held-out folds."""

    def __init__(self, rows: Rows, values: Rows, seed: int) -> None:
        self._process = GaussianProcess(rows, values)
        self._trees = _boosted_trees(rows, values, seed)
        process_errors = np.zeros(len(rows))
        tree_errors = np.zeros(len(rows))
        places = np.arange(len(rows))
        for fold in np.array_split(places, _FOLDS):
            rest = np.delete(places, fold)
            process_errors[fold] = _PROCESS_OPTIMISM * self._process.held_out_errors(fold)
            tree_errors[fold] = values[fold] - _boosted_trees(rows[rest], values[rest], seed).predict(rows[fold])
        gap = process_errors - tree_errors
        self.share_of_trees = float(np.clip(process_errors @ gap / (gap @ gap or 1), 0, 1))

    def predict(self, rows: Rows) -> Rows:
        return (1 - self.share_of_trees) * self._process.predict(rows) + self.share_of_trees * self._trees.predict(rows)


def _boosted_trees(rows: Rows, values: Rows, seed: int) -> GradientBoostingRegressor:
    trees = GradientBoostingRegressor(
        n_estimators=200,
        learning_rate=0.08,
        max_depth=5,
        min_samples_leaf=5,
        subsample=0.6,
        max_features=0.4,
        random_state=seed,
    )
    return trees.fit(rows, values)


@contextmanager
def _repeatable_sums() -> Iterator[None]:
    """On several threads, the last digits would depend on the number of cores."""
    threads = torch.get_num_threads()
    train_on_one_thread()
    try:
        with one_thread():
            yield
    finally:
        torch.set_num_threads(threads)
