"""How strange a sample is: the logarithm of its distance from the nearest normal samples.

This needs every normal sample and so cannot run on a chip. It is the teacher from which a detector's network learns.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import FULL_SCALE, Scaled

Batch = NDArray[np.float32]

_MOST_REFERENCES = 3000
_MOST_REFERENCE_VALUES = 1 << 23
_COMPONENTS = 48  # neighbours are sought in so many principal components, and the rest adds to every distance
_NEIGHBOURS = 5
_SMOOTHING = 1 / 32  # of a side
_LEAST_SPREAD = FULL_SCALE / 100
_SHARED_VARIANCE = 0.05  # of the mean one, so that a place which never varies does not decide alone
_LEAST_VARIANCE = 1e-4
_VALUES_AT_ONCE = 1 << 21


class Strangeness:
    """The mean over several views of a sample. Normal samples get about 0, give or take 1."""

    def __init__(self, normal: Scaled) -> None:
        """`normal` must be in random order, since only its first samples are kept."""
        references = normal[: max(_NEIGHBOURS + 1, min(_MOST_REFERENCES, _MOST_REFERENCE_VALUES // normal[0].size))]
        self._spread = np.maximum(references.std(axis=(0, 1, 2), dtype=np.float32), _LEAST_SPREAD)
        is_map = normal.shape[1] * normal.shape[2] > 1
        views = (np.asarray, _without_level, _outline, _envelope) if is_map else (np.asarray,)
        self._views = [_Neighbours(view, self._in_spreads(references)) for view in views]

    def __call__(self, samples: Scaled) -> NDArray[np.float32]:
        count = max(1, _VALUES_AT_ONCE // max(samples[0].size, _MOST_REFERENCES))
        batches = (self._in_spreads(samples[start : start + count]) for start in range(0, len(samples), count))
        return np.concatenate([np.mean([view(batch) for view in self._views], axis=0) for batch in batches])

    def _in_spreads(self, samples: Scaled) -> Batch:
        return (samples / self._spread).astype(np.float32, copy=False)


class _Neighbours:
    def __init__(self, view: Callable[[Batch], Batch], references: Batch) -> None:
        from sklearn.utils.extmath import randomized_svd

        self._view = view
        rows = view(references).reshape(len(references), -1)
        self._mean = rows.mean(axis=0)
        # A change counts for more at a place where the normal samples vary little.
        variance = rows.var(axis=0)
        self._unit = np.sqrt(variance + _SHARED_VARIANCE * variance.mean() + _LEAST_VARIANCE)
        rows = (rows - self._mean) / self._unit
        self._axes = randomized_svd(rows, min(_COMPONENTS, *rows.shape), random_state=0)[2].T
        self._points = rows @ self._axes
        # Copies of one sample are at a distance of 0, which has no logarithm.
        self._floor = 1e-3 * float(np.square(rows).sum(axis=1).mean()) + 1e-3
        own = self._log_distance(references)
        self._usual, self._spread = own.mean(), max(float(own.std()), 0.1)

    def __call__(self, batch: Batch) -> NDArray[np.float32]:
        return (self._log_distance(batch) - self._usual) / self._spread

    def _log_distance(self, batch: Batch) -> NDArray[np.float32]:
        rows = (self._view(batch).reshape(len(batch), -1) - self._mean) / self._unit
        squares = np.square(self._points).sum(axis=1) - 2 * (rows @ self._axes) @ self._points.T
        count = min(_NEIGHBOURS + 1, len(self._points))
        nearest = np.sort(np.partition(squares, count - 1, axis=1)[:, :count], axis=1)
        # The very nearest is left out, because for a normal sample it may be that sample itself.
        distance = nearest[:, 1:].mean(axis=1) + np.square(rows).sum(axis=1)
        return np.log(distance.clip(min=0) + self._floor)


def _without_level(batch: Batch) -> Batch:
    """A sensor's drift, or a picture's brightness, then makes no difference."""
    return batch - np.median(batch, axis=(1, 2), keepdims=True)


def _outline(batch: Batch) -> Batch:
    """Nor do noise and small shifts."""
    return _smoothed(_without_level(batch))


def _envelope(batch: Batch) -> Batch:
    """Where the energy lies, whatever its sign or phase."""
    return _smoothed(abs(_without_level(batch)))


def _smoothed(batch: Batch) -> Batch:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(batch, (0, _SMOOTHING * batch.shape[1], _SMOOTHING * batch.shape[2], 0))
