"""The contents of a stage's two ROMs: its weights, and the requantiser's numbers."""

import numpy as np

from ...targets.cells import Bits
from .folding import Fold
from .memories import to_bits
from .records import record_bits
from .rescale import Rescale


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


def requantiser_numbers(fold: Fold) -> Rescale:
    numbers = fold.work.numbers
    return Rescale(fold.work.rescaler, numbers.bias + fold.shortfall, numbers.multiplier, numbers.shift)


def requantiser_rom(fold: Fold) -> Bits:
    """A word for each beat of a pixel."""
    channels = record_bits(requantiser_numbers(fold).fields)
    spare_lanes = -len(channels) % fold.output_lanes
    return np.pad(channels, [(0, spare_lanes), (0, 0)], mode="edge").reshape(fold.beats_per_pixel, -1)
