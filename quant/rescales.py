"""The weight scales that hardware can undo cheaply."""

from typing import NamedTuple

import numpy as np

from ..core.network import MULTIPLIER_BITS, Integers, Interval
from .levels import Floats, nearest

SMALL_MULTIPLIER = 5
"""A rescale of 5 to 10 times a power of two costs a hidden layer no accuracy, and takes one adder in place of a DSP."""
FINE_MULTIPLIER = 64
"""A value that leaves the network has no later layer to make up for a wrong gain, so it gets a finer rescale."""
FINE_WEIGHT_BITS = 6
"""From this width on, clipping weights or searching among their levels gains nothing."""
_CLIPS = np.geomspace(1.15, 0.12, 20)  # shares of the largest weight
_MOST_WEIGHTS = 2048


class Rescales(NamedTuple):
    """Each channel's factor from its sums to its outputs, as a multiplier and a right shift."""

    multipliers: Integers
    shifts: Integers

    @classmethod
    def nearest_to(cls, factors: Floats, least_multiplier: int) -> Rescales:
        """The multipliers lie between `least_multiplier` and twice that."""
        shifts = -np.floor(np.log2(factors / least_multiplier)).astype(np.int64).clip(max=-1)
        multipliers = np.rint(np.ldexp(factors, shifts)).clip(max=(1 << MULTIPLIER_BITS) - 1)
        return cls(multipliers.astype(np.int64), shifts)

    @property
    def factors(self) -> Floats:
        return np.ldexp(self.multipliers, -self.shifts)


def on_grid(factors: Floats, least_multiplier: int) -> Floats:
    return Rescales.nearest_to(factors, least_multiplier).factors


def covering_scales(rows: Floats, bits: int) -> Floats:
    """For each row, the finest scale that clips no weight."""
    low, high = Interval.of_weights(bits)
    return np.maximum(rows.max(axis=1) / high, rows.min(axis=1) / low).astype(np.float64)


def least_error_scales(rows: Floats, bits: int, finest: Floats, least_multiplier: int) -> Floats:
    """For each row, the scale at which rounding to the nearest level leaves the least squared error."""
    clips = _CLIPS if bits < FINE_WEIGHT_BITS else _CLIPS[:1]
    if least_multiplier > SMALL_MULTIPLIER:  # a fine grid can meet a lone weight exactly
        clips = np.append(clips, 1)
    candidates = on_grid(np.maximum(clips[:, None] * covering_scales(rows, bits), finest), least_multiplier)
    sample = rows[:, np.random.default_rng(0).permutation(rows.shape[1])[:_MOST_WEIGHTS]]
    errors = [
        np.square(nearest(sample / scale, bits) * scale - sample).sum(axis=1, where=sample != 0)
        for scale in candidates.astype(rows.dtype)[..., None]
    ]
    return candidates[np.argmin(errors, 0), np.arange(len(rows))]
