"""Made-up rows that lie around a table's real ones, for a teacher to label. It follows MUNGE (Bucilua et al., 2006)."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..core.columns import Columns

Rows = NDArray[np.float32]

_NEIGHBOURS = 20
_STRANGER_SHARE = 0.5  # of the partners, which are drawn from all rows
_MOST_CHANGED_SHARE = 0.8  # of a row's cells
_BLENDED_SHARE = 0.5  # of the changed cells that hold a quantity; the others take the partner's value
_MOST_LEVELS = 2  # an input with no more values than this is a flag, and has nothing between them


def mixed_rows(rows: Rows, count: int, columns: Columns | None, rng: Generator) -> Rows:
    """Each is a real row with some cells moved to a partner's values, or part of the way there.

    The inputs of one category column move together and all the way, so that they still name one category.
    """
    firsts = rng.integers(len(rows), size=count)
    neighbours = _nearest(rows)
    near = neighbours[firsts, rng.integers(neighbours.shape[1], size=count)]
    partners = np.where(rng.random(count) < _STRANGER_SHARE, rng.integers(len(rows), size=count), near)

    sources = np.unique(columns.input_columns if columns else np.arange(rows.shape[1]), return_inverse=True)[1]
    changed_shares = rng.uniform(0, _MOST_CHANGED_SHARE, (count, 1))
    is_changed = (rng.random((count, sources.max() + 1)) < changed_shares)[:, sources]
    is_quantity = np.array([len(np.unique(column)) > _MOST_LEVELS for column in rows.T])
    is_blended = is_quantity & (rng.random(is_changed.shape) < _BLENDED_SHARE)
    way = is_changed * np.where(is_blended, rng.random(is_changed.shape, np.float32), 1)
    return (1 - way) * rows[firsts] + way * rows[partners]


def _nearest(rows: Rows) -> NDArray[np.intp]:
    """Each row's nearest rows, among which it is itself."""
    from scipy.spatial import KDTree

    standard = rows / np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
    return np.reshape(KDTree(standard).query(standard, min(_NEIGHBOURS, len(rows)))[1], (len(rows), -1))
