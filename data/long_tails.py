"""Narrows the range of a feature whose long tail, or a marker such as -9999, would leave its bulk a few codes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.tasks import Targets

_LONG_TAIL = 64  # in a range of so many interquartile ranges, half of the values share four codes
_REACHES = (4, 16)  # beyond the quartiles, in interquartile ranges
_JUDGED_SAMPLES = 20_000
_BINS = 32

Values = NDArray[np.float64]


class Range(NamedTuple):
    low: float
    high: float


def telling_range(feature: Values, targets: Targets, whole: Range) -> Range:
    """The range over which the feature says most about the targets.

    In doubt, classes get the narrowest. Values to predict get the widest, as they tend to grow with a tail.
    """
    judged = np.flatnonzero(~np.isnan(feature))[:_JUDGED_SAMPLES]
    if not len(judged):
        return whole
    feature = feature[judged]
    # Each value counts once, so that a marker is no part of the bulk however many rows have it.
    lower, upper = np.quantile(np.unique(feature), [0.25, 0.75])
    spread = upper - lower
    if not 0 < _LONG_TAIL * spread < whole.high - whole.low:
        return whole
    ranges = [Range(max(whole.low, lower - n * spread), min(whole.high, upper + n * spread)) for n in _REACHES]
    ranges = [each for each in ranges if each.low < each.high]
    are_values = targets.dtype.kind == "f"
    ranges = [whole, *ranges[::-1]] if are_values else [*ranges, whole]
    shares = [_explained_share(feature, targets[judged], each) for each in ranges]
    by_chance = 2 * math.sqrt(2 * _BINS) / len(feature)
    return next(each for each, share in zip(ranges, shares, strict=True) if share >= max(shares) - by_chance)


def _explained_share(feature: Values, targets: Targets, within: Range) -> float:
    """The adjusted R² of predicting each target, or each class, by its mean in even bins of the range."""
    bins = np.rint((feature.clip(*within) - within.low) / (within.high - within.low) * _BINS).astype(int)
    counts = np.bincount(bins)
    columns = targets.T if targets.dtype.kind == "f" else (targets == label for label in np.unique(targets))
    shares = [
        (np.square(np.bincount(bins, column - column.mean())) / counts.clip(min=1)).sum() / column.var()
        for column in columns
        if column.var() > 0
    ]
    return float(np.mean(shares or [0]) - np.count_nonzero(counts)) / len(feature)
