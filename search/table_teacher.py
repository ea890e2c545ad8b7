"""Distillation for regression on a small table, where a net on its own would learn the noise.

A Gaussian process and boosted trees learn more from a few hundred rows than a net does. Their blend labels a transfer
set of made-up rows, and every net of the search trains on that. The teacher sees only the training split.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor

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


def pays_to_teach(dataset: Dataset, budget_seconds: float) -> bool:
    rows, inputs = len(dataset.train.targets), dataset.shape.size
    is_small_table = dataset.shape.pixels == 1 and rows in _TAUGHT_ROWS and inputs <= _MOST_INPUTS
    if not isinstance(dataset.task, Regress) or not is_small_table:
        return False
    tuning = _SECONDS_TO_TUNE * min(1, rows / MOST_TUNING_ROWS) ** 2
    seconds = dataset.task.width * (tuning + rows * (_SECONDS_PER_ROW + inputs * _SECONDS_PER_CELL))
    return seconds <= min(_MOST_SECONDS, _MOST_SHARE_OF_BUDGET * budget_seconds)


def with_transfer_set(dataset: Dataset, seed: int, progress: Progress) -> Dataset:
    """The training split becomes its own rows and many made-up ones, all with the teacher's answers as targets."""
    rng = np.random.default_rng(seed)
    rows = dataset.train.inputs[:, 0, 0]
    count = min(_MOST_MIXED_ROWS, _MIXED_PER_REAL_ROW * len(rows))
    transfer = np.concatenate([rows, mixed_rows(rows, count, dataset.encoding.columns, rng)])
    scores = []
    with _repeatable_sums():
        for values in dataset.task.training_targets(dataset.train.targets).T:
            progress("Fitting the teacher", len(scores) / dataset.task.width)
            scores.append(Teacher(rows, values, int(rng.integers(1 << 32))).predict(transfer))
    return replace(dataset, train=Samples(transfer[:, None, None], dataset.task.answers(np.column_stack(scores))))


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
