"""The contents of a stage's two ROMs: its weights, and the requantiser's numbers."""

from typing import NamedTuple

import numpy as np

from ...core.network import Integers, Interval
from ...targets.cells import Bits
from .folding import Fold
from .memories import to_bits


def weight_rom(fold: Fold) -> Bits:
    """A word for each step of a block, with the weights of PE 0 lowest.

    1-bit weights are stored as their signs. One more bit for each lane that is sometimes idle makes the zeros.
    """
    weights = fold.ordered_weights
    if not fold.binary:
        return to_bits(fold.work.logic.stored(weights).astype(np.int16), fold.work.logic.stored_range.bits)
    signs = (weights < 0).reshape(len(weights), -1)
    busy_pes = np.logical_or.reduce(weights, axis=2)[:, : fold.idle_lanes.pes]
    busy_lanes = np.logical_or.reduce(weights, axis=1)[:, fold.simd - fold.idle_lanes.simd :]
    return np.hstack([signs, busy_pes, busy_lanes])


class Field(NamedTuple):
    """One of the requantiser's numbers, for each output channel."""

    values: Integers
    bounds: Interval


class RequantiserRom:
    """The numbers of `clip((sum * multiplier + constant) >> shift)`, with a word for each beat of a pixel.

    The constant holds the bias, the rounding and every multiplier's shortfall.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        numbers = fold.work.numbers
        rescaler = fold.work.rescaler
        half = 1 << numbers.shift - 1
        constant = (numbers.bias + fold.shortfall) * numbers.multiplier + half + rescaler.shortfall(numbers.multiplier)
        shifts, shift_index = np.unique(numbers.shift, return_inverse=True)
        self.shifts: list[int] = shifts.tolist()
        """The shifts that occur. A channel stores its place in this list, which keeps the shifter small."""
        self.fields = {
            "multiplier_code": Field(numbers.multiplier + rescaler.offset, rescaler.code_range),
            "constant": _field(constant),
            "shift_index": _field(shift_index),
        }
        """A channel's numbers in the order of their bits, lowest first."""

    @property
    def contents(self) -> Bits:
        channels = np.hstack([to_bits(field.values, field.bounds.bits) for field in self.fields.values()])
        spare_lanes = -len(channels) % self.fold.output_lanes
        return np.pad(channels, [(0, spare_lanes), (0, 0)], mode="edge").reshape(self.fold.beats_per_pixel, -1)


def _field(values: Integers) -> Field:
    return Field(values, Interval(min(int(values.min()), 0), max(int(values.max()), 1)))
