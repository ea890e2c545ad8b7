"""Synthetic anomalies: corrupted copies of normal samples. A detector learns how strange each is.

Nobody knows what the real anomalies will look like, so there are many kinds, each at many strengths. All of them take
and give arrays of samples, rows, columns, channels.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..core.encoding import FULL_SCALE, Scaled

Batch = NDArray[np.floating]

_BATCH = 32  # samples that share their kind of corruption
_BLENDED = 0.5
_GRADE_REACH = 1.3  # grades above 1 count as 1
_SECOND_CORRUPTION = 0.3  # the chance of another on top of the first


def corrupted(normal: Scaled, count: int, rng: Generator, is_graded: bool = False) -> Scaled:
    """`count` corrupted copies of random samples, in the same type and range.

    Graded copies also fill the space between the normal samples, and from there to the fully corrupted ones.
    """
    corruptor = _Corruptor(normal, rng)
    result = np.empty((count, *normal.shape[1:]), normal.dtype)
    for start in range(0, count, _BATCH):
        clean = corruptor.drawn(min(_BATCH, count - start))
        if is_graded and rng.random() < _BLENDED:
            clean = corruptor.blended(clean)
        batch = corruptor.any_kind()(clean)
        if rng.random() < _SECOND_CORRUPTION:
            batch = corruptor.any_kind()(batch)
        if is_graded:
            batch = clean + (batch - clean) * rng.uniform(0, _GRADE_REACH, (len(batch), 1, 1, 1)).clip(max=1)
        result[start : start + _BATCH] = batch.clip(0, FULL_SCALE)
    return result


class _Corruptor:
    def __init__(self, normal: Scaled, rng: Generator) -> None:
        self.normal, self.rng = normal, rng
        self.axes = [axis for axis in (1, 2) if normal.shape[axis] > 1]
        some = self.drawn(2000)
        # A channel that never varies still needs corruptions that show.
        self.spread = np.maximum(some.std(axis=(0, 1, 2)), FULL_SCALE / 50)
        self.kinds: list[Callable[[Batch], Batch]] = [self.noisy, self.channel_moved]
        if self.axes:
            self.kinds += [self.stretched, self.rescaled_in_part, self.bumped, self.spliced, self.shifted, self.flipped]
        else:
            self.kinds += [self.scattered, self.noisy]
        if normal.shape[3] > 1:
            self.kinds.append(self.channels_swapped)

    def drawn(self, count: int) -> Batch:
        return self.normal[self.rng.integers(len(self.normal), size=count)].astype(np.float32)

    def any_kind(self) -> Callable[[Batch], Batch]:
        return self.kinds[self.rng.integers(len(self.kinds))]

    def blended(self, batch: Batch) -> Batch:
        return batch + (self.drawn(len(batch)) - batch) * self.rng.uniform(-0.5, 0.5, (len(batch), 1, 1, 1))

    def noisy(self, batch: Batch) -> Batch:
        strength = self._between(0.5, 3, batch)
        return batch + self.rng.standard_normal(batch.shape, np.float32) * self.spread * strength

    def channel_moved(self, batch: Batch) -> Batch:
        """One channel is off by several of its standard deviations, as from a sensor that has failed."""
        chosen = self.rng.integers(batch.shape[3], size=(len(batch), 1, 1, 1)) == np.arange(batch.shape[3])
        return batch + chosen * self._sign(batch) * self._between(3, 10, batch) * self.spread

    def channels_swapped(self, batch: Batch) -> Batch:
        """Some channels come from another sample, so each is usual but they do not go together."""
        chosen = self.rng.random((len(batch), 1, 1, batch.shape[3])) < 0.5
        return np.where(chosen, self.drawn(len(batch)), batch)

    def scattered(self, batch: Batch) -> Batch:
        """The sample lies further out in its own direction."""
        centre = self.drawn(200).mean(axis=0)
        return centre + (batch - centre) * self._between(2, 5, batch)

    def stretched(self, batch: Batch) -> Batch:
        """Everything happens faster or slower, about a point near the middle."""
        factor = self._between(1.5, 4, batch) ** self._sign(batch)
        for axis in self._some_axes():
            middle = batch.shape[axis] * self.rng.uniform(0.4, 0.6, factor.shape)
            batch = _resampled(batch, axis, middle + (_places(batch, axis) - middle) / factor)
        return batch

    def shifted(self, batch: Batch) -> Batch:
        for axis in self._some_axes():
            distance = self._sign(batch) * self._between(0.1, 0.4, batch) * batch.shape[axis]
            batch = _resampled(batch, axis, _places(batch, axis) + distance)
        return batch

    def flipped(self, batch: Batch) -> Batch:
        """Back to front, or upside down about the sample's own level."""
        if self.rng.random() < 0.5:
            return np.flip(batch, tuple(self._some_axes()))
        return 2 * _level(batch) - batch

    def rescaled_in_part(self, batch: Batch) -> Batch:
        """A part is lost, inverted or much stronger."""
        gain = 1 + self._sign(batch) * self._between(1, 3, batch) * self._patch(batch)
        return _level(batch) + (batch - _level(batch)) * gain

    def bumped(self, batch: Batch) -> Batch:
        return batch + self._sign(batch) * self._between(1.5, 5, batch) * self.spread * self._patch(batch)

    def spliced(self, batch: Batch) -> Batch:
        """A part comes from another place in another sample."""
        other = self.shifted(self.drawn(len(batch)))
        return batch + (other - _level(other) + _level(batch) - batch) * self._patch(batch).clip(max=0.5) * 2

    def _patch(self, batch: Batch) -> Batch:
        """A smooth hill of height 1, somewhere in each sample."""
        distance = np.zeros((len(batch), 1, 1, 1), np.float32)
        for axis in self.axes:
            side = batch.shape[axis]
            centre = side * self.rng.uniform(0.15, 0.85, (len(batch), 1, 1, 1))
            width = side * self._between(0.03, 0.3, batch) ** (1 / len(self.axes)) / len(self.axes)
            distance = distance + np.square((_places(batch, axis) - centre) / width)
        return np.exp(-distance / 2)

    def _some_axes(self) -> list[int]:
        return self.rng.permutation(self.axes)[: self.rng.integers(1, len(self.axes) + 1)].tolist()

    def _between(self, least: float, most: float, batch: Batch) -> Batch:
        """A number for each sample, evenly spread on a logarithmic scale."""
        return np.exp(self.rng.uniform(np.log(least), np.log(most), (len(batch), 1, 1, 1))).astype(np.float32)

    def _sign(self, batch: Batch) -> Batch:
        return self.rng.choice(np.array([-1, 1], np.float32), (len(batch), 1, 1, 1))


def _level(batch: Batch) -> Batch:
    return np.median(batch, axis=(1, 2), keepdims=True)


def _places(batch: Batch, axis: int) -> Batch:
    return np.arange(batch.shape[axis], dtype=np.float32).reshape([-1 if each == axis else 1 for each in range(4)])


def _resampled(batch: Batch, axis: int, places: NDArray[np.floating]) -> Batch:
    """The values at fractional places along an axis, with the ends mirrored."""
    last = batch.shape[axis] - 1
    places = last - abs(places % (2 * last) - last)
    before = places.astype(np.int64).clip(max=last - 1)
    low, high = (np.take_along_axis(batch, before + step, axis) for step in (0, 1))
    return (low + (high - low) * (places - before)).astype(np.float32)
