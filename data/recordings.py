"""Recognises samples that are a recording, in which each resembles the one before, and cuts it into stretches.

A table that is merely sorted is none: its neighbours are no more alike than any two rows of their class, once the
column that it is sorted by is allowed for.
"""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.network import Integers

_JUDGED_COLUMNS = 64
_JUDGED_PAIRS = 5000
_FEWEST_PAIRS = 50
_PERSISTENT_CLASSES = 0.5  # Cohen's kappa of neighbours' classes
_PERSISTENT_VALUES = 0.75  # the correlation of neighbours' targets
_ALIKE_OVERALL = 0.25  # the mean of the columns' correlations between neighbours
_ALIKE_COLUMN = 0.7
_ALIKE_COLUMNS = 3  # so many alike columns are a recording, whatever noise the others hold
_SORTED = 0.98  # the share of a column's changes that go one way
_JUDGED_WINDOWS = 20
_FEWEST_SHARED_VALUES = 4  # different ones; fewer could be equal by chance, as an image's black border is
_MATCHED_VALUES = 8
_MOST_WINDOWS = 200_000
_FEWEST_RUNS = 3  # one for each part of the split
_STRETCHES_OF_A_CLASS = 5
_STRETCHES_OF_VALUES = 20
_LEVEL_ROWS = 5  # the rows on each side of a cut, whose means are compared

Values = NDArray[np.float64]


def stretches(rows: NDArray[Any], classes: Integers, targets: NDArray[Any] | None) -> Integers | None:
    """Numbers each row's stretch, or gives None if the rows are no recording. `targets` are a regressor's."""
    classes = classes if targets is None else np.zeros(len(rows), np.int64)
    columns = np.unique(np.linspace(0, rows.shape[1] - 1, _JUDGED_COLUMNS).astype(int))
    if len(rows) <= _FEWEST_PAIRS or not _classes_persist(classes):
        return None
    if not (_windows_overlap(rows) or _neighbours_are_alike(rows, columns, classes, targets)):
        return None
    starts = np.r_[True, classes[1:] != classes[:-1]]
    edges = np.r_[np.flatnonzero(starts), len(rows)]
    totals = np.bincount(classes)
    runs = np.bincount(classes[edges[:-1]])
    wanted = _STRETCHES_OF_A_CLASS if len(totals) > 1 else _STRETCHES_OF_VALUES
    spread = np.nan_to_num(rows[:: max(1, len(rows) // _JUDGED_PAIRS), columns].astype(np.float64)).std(axis=0)
    # A run of one class stays whole, unless its class would then be missing from a part.
    for start, end in pairwise(edges.tolist()):
        total = totals[classes[start]]
        if runs[classes[start]] < _FEWEST_RUNS or end - start > 0.6 * total:
            values = np.nan_to_num(rows[start:end, columns]) / np.where(spread > 0, spread, 1)
            starts[start + _cuts(values, round(wanted * (end - start) / total))] = True
    return np.cumsum(starts) - 1


def window_order(rows: NDArray[Any]) -> Integers | None:
    """The order in which shuffled sliding windows were cut from their recordings, or None if the rows are none."""
    if not _FEWEST_PAIRS < len(rows) <= _MOST_WINDOWS or rows.shape[1] < 2 * _MATCHED_VALUES:
        return None
    by_start = {row[:_MATCHED_VALUES].tobytes(): index for index, row in enumerate(rows)}

    def successor(row: NDArray[Any], hop: int) -> int | None:
        index = by_start.get(row[hop : hop + _MATCHED_VALUES].tobytes())
        if index is None or not np.array_equal(row[hop:], rows[index, :-hop]):
            return None
        return index if len(np.unique(row[hop:])) >= _FEWEST_SHARED_VALUES else None

    hops = range(1, min(rows.shape[1] - _MATCHED_VALUES + 1, _JUDGED_PAIRS))
    judged = rows[np.linspace(0, len(rows) - 1, _JUDGED_WINDOWS).astype(int)]
    shortest = Counter(next((hop for hop in hops if successor(row, hop) is not None), 0) for row in judged)
    hop, count = shortest.most_common(1)[0]
    if not hop or 2 * count <= _JUDGED_WINDOWS:
        return None
    successors = [successor(row, hop) for row in rows]
    followers = set(successors)
    order: dict[int, None] = {}
    for index in sorted(range(len(rows)), key=followers.__contains__):
        while index is not None and index not in order:
            order[index] = None
            index = successors[index]
    return np.array(list(order))


def _classes_persist(classes: Integers) -> bool:
    chance = np.square(np.bincount(classes) / len(classes)).sum()
    return bool((classes[1:] == classes[:-1]).mean() - chance >= _PERSISTENT_CLASSES * (1 - chance))


def _windows_overlap(rows: NDArray[Any]) -> bool:
    """Whether most rows begin with the values that the one before ends with, as a sliding window's do."""

    def overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
        hops = np.flatnonzero(first[1:] == second[0])[:_JUDGED_PAIRS] + 1
        shared = next((first[hop:] for hop in hops if np.array_equal(first[hop:], second[:-hop])), first[:0])
        return len(np.unique(shared)) >= _FEWEST_SHARED_VALUES

    firsts = np.linspace(0, len(rows) - 2, _JUDGED_WINDOWS).astype(int)
    return 2 * sum(overlap(rows[index], rows[index + 1]) for index in firsts) > _JUDGED_WINDOWS


def _neighbours_are_alike(
    rows: NDArray[Any], columns: Integers, classes: Integers, targets: NDArray[Any] | None
) -> bool:
    firsts = np.flatnonzero(classes[1:] == classes[:-1])
    firsts = firsts[:: max(1, len(firsts) // _JUDGED_PAIRS)]
    both = np.stack([firsts, firsts + 1])
    pairs = np.nan_to_num(rows[both[..., None], columns].astype(np.float64))
    differs = (pairs[0] != pairs[1]).any(axis=1)
    if differs.sum() < _FEWEST_PAIRS:
        return False
    both = both[:, differs]
    pairs = pairs[:, differs]
    # Categories and flags come in runs in any table that was put together from parts.
    pairs = pairs[..., [len(np.unique(column)) > 2 for column in pairs[0].T]]
    features = pairs.shape[2]
    if not features:
        return False
    if targets is not None:
        pairs = np.concatenate([pairs, targets[both]], axis=2)

    ranks = _ranks_in_class(pairs, classes[both[0]])
    rises = (pairs[1] > pairs[0]).sum(axis=0)
    falls = (pairs[1] < pairs[0]).sum(axis=0)
    is_key = np.maximum(rises, falls) >= _SORTED * np.maximum(rises + falls, 1)
    if is_key.any():
        ranks = _without_trend(ranks, ranks[..., is_key])
    energy = np.square(ranks).mean(axis=0).sum(axis=0)
    alike = np.where(is_key | (energy == 0), 0, (ranks[0] * ranks[1]).sum(axis=0) / np.maximum(energy, 1e-12))
    if targets is not None and alike[features:].max() < _PERSISTENT_VALUES:
        return False
    alike = alike[:features][~is_key[:features] & (energy[:features] > 0)]
    if not len(alike):
        return False
    by_chance = 4 / np.sqrt(both.shape[1] * len(alike))
    return bool(alike.mean() > max(_ALIKE_OVERALL, by_chance) or (alike > _ALIKE_COLUMN).sum() >= _ALIKE_COLUMNS)


def _ranks_in_class(pairs: Values, classes: Integers) -> Values:
    """Replaces each value with its rank among those of its class and column, from -1 to 1."""
    ranks = np.empty_like(pairs)
    for number in np.unique(classes):
        members = classes == number
        for column in range(pairs.shape[2]):
            values = pairs[:, members, column]
            ordered = np.sort(values, axis=None)
            doubled = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
            ranks[:, members, column] = doubled / len(ordered) - 1
    return ranks


def _without_trend(ranks: Values, keys: Values) -> Values:
    """Takes away what a cubic in the sorted columns explains."""
    trend = np.concatenate([keys**power for power in range(4)], axis=2)
    weights = np.linalg.lstsq(trend.reshape(-1, trend.shape[2]), ranks.reshape(-1, ranks.shape[2]))[0]
    return ranks - trend @ weights


def _cuts(values: Values, count: int) -> Integers:
    """Where to cut a run into `count` stretches: near even places, at the largest change of level."""
    if count < 2 or len(values) < 2 * count:
        return np.zeros(0, np.int64)
    length = len(values) / count
    window = min(_LEVEL_ROWS, int(length / 2))
    sums = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    cuts = []
    for number in range(1, count):
        places = np.arange(int((number - 0.5) * length), int((number + 0.5) * length))
        change = sums[places + window] - 2 * sums[places] + sums[places - window]
        jump = values[places] - values[places - 1]
        cuts.append(places[np.square(change / window + jump).sum(axis=1).argmax()])
    return np.array(cuts)
