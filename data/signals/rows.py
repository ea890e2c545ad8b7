"""Recognises a table whose rows could each be a window of a signal."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.columns import Columns
from ...core.layers import Shape
from ..arrays import unflattened
from ..source import Source

_FEWEST_STEPS = 16
_JUDGED_ROWS = 2000
_ALIKE_SPREADS = 30  # the steps of a signal have one unit, so most of their deviations lie within this ratio
_FEWEST_LEVELS = 8  # with fewer different values the columns are flags or grades


def as_signals(source: Source) -> Source | None:
    """The same samples as signals, or None if they cannot be. Only training can tell whether they are."""
    parts = [part for part in (source.x_train, source.x_test) if part is not None]
    columns = source.columns
    if any(part.ndim != 2 or np.isnan(part).any() for part in parts) or (columns and columns.categories):
        return None
    channels, channels_first = channels_by_name(columns)
    shape = Shape(1, source.x_train.shape[1] // channels, channels)
    x_train, *x_test = (unflattened(part, shape, channels_first) for part in parts)
    if shape.width < _FEWEST_STEPS or not _have_one_unit(x_train[:: max(1, len(x_train) // _JUDGED_ROWS), 0]):
        return None
    return replace(
        source, x_train=x_train, x_test=x_test[0] if x_test else None, is_laid_out=True, channels_first=channels_first
    )


def channels_by_name(columns: Columns | None) -> tuple[int, bool]:
    """How many channels names such as `ax_0, ax_1, ..., ay_0` spell, and whether one follows another."""
    if not columns or columns.categories:
        return 1, False
    stems = [re.sub(r"(\d+\.)?\d+(?=\D*$)", "", columns.names[place]) for place in columns.features]
    different = list(dict.fromkeys(stems))
    steps = len(stems) // len(different)
    if len(different) > 1 and stems == [stem for stem in different for _ in range(steps)]:
        return len(different), True
    return (len(different) if stems == different * steps else 1), False


def _have_one_unit(signals: NDArray[Any]) -> bool:
    low, high = np.quantile(signals.std(axis=0, dtype=np.float64), [0.1, 0.9], axis=0)
    return bool((high <= _ALIKE_SPREADS * low).all()) and len(np.unique(signals[:_FEWEST_STEPS])) >= _FEWEST_LEVELS
