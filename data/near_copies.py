"""Finds samples that are copies but for a little noise or rounding, as augmenting or saving data twice leaves them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.network import Integers

_MOST_SAMPLES = 50_000  # every sample is compared with every other
_JUDGED_COLUMNS = 64
_FEWEST_COLUMNS = 4  # with fewer, independent samples often lie that close
_FEWEST_VALUES = 20  # a column with fewer different ones holds categories, whose equal values say little
_JUDGED_SAMPLES = 200
_MOST_COPIES = 50
_GAP = 5  # the nearest other sample is this many times as far away as the farthest copy
_COPIED_SHARE = 1 / 3  # chance gives a quarter of the samples such a gap even if all lie on one curve


def near_originals(rows: NDArray[Any], is_table: bool) -> Integers | None:
    """For each of these different rows, the first that is nearly the same. It is None unless many have near-copies."""
    if not _FEWEST_VALUES < len(rows) <= _MOST_SAMPLES:
        return None
    columns = np.unique(np.linspace(0, rows.shape[1] - 1, _JUDGED_COLUMNS).astype(int))
    points = np.nan_to_num(rows[:, columns].astype(np.float64))
    is_measured = np.array([len(np.unique(column)) > _FEWEST_VALUES for column in points.T])
    settings = points[:, ~is_measured & is_table]
    points = points[:, is_measured]
    if points.shape[1] < _FEWEST_COLUMNS:
        return None
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    judged = np.unique(np.linspace(0, len(rows) - 1, _JUDGED_SAMPLES).astype(int))
    if _clumps(points, judged)[1].mean() < _COPIED_SHARE:
        return None
    batches = np.array_split(np.arange(len(rows)), len(rows) // _JUDGED_SAMPLES + 1)
    firsts = np.concatenate([_clumps(points, batch)[0] for batch in batches])
    while (firsts != firsts[firsts]).any():
        firsts = firsts[firsts]
    # One specimen under other settings, such as another age or dose, is another sample.
    keys = np.column_stack([firsts, settings])
    _, originals, clumps, sizes = np.unique(keys, axis=0, return_index=True, return_inverse=True, return_counts=True)
    return originals[clumps.ravel()] if sizes[sizes > 1].sum() >= _COPIED_SHARE * len(rows) else None


def _clumps(points: NDArray[np.float64], asked: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """For each asked point, the first point on its side of the widest gap, and whether that gap is wide enough."""
    norms = np.square(points).sum(axis=1)
    squares = norms[asked, None] + norms - 2 * points[asked] @ points.T
    count = min(_MOST_COPIES, len(points) // 2)
    nearest = np.sort(np.partition(squares, count, axis=1)[:, : count + 1], axis=1)[:, 1:].clip(min=1e-9)
    gaps = nearest[:, 1:] / nearest[:, :-1]
    has_copies = gaps.max(axis=1) > _GAP**2
    reach = nearest[np.arange(len(asked)), gaps.argmax(axis=1)]
    return np.where(has_copies, (squares <= reach[:, None]).argmax(axis=1), asked), has_copies
