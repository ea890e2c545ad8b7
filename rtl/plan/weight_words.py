"""How a fold's weights lie in its ROM: one word for each cycle of a block."""

import numpy as np
from amaranth.hdl import Cat, Const, Value

from ..blocks.storage import Bits, to_bits
from .folding import Fold


def weight_rom(fold: Fold) -> Bits:
    """A 1-bit weight is stored as its sign; a bit for each lane that is sometimes idle makes the zeros."""
    if not fold.binary:
        return to_bits(fold.schedule.astype(np.int8), fold.work.weights.bits)
    present, (idle_outputs, idle_inputs) = fold.schedule != 0, fold.idle_lanes
    signs = (fold.schedule < 0).reshape(len(present), -1)
    return np.hstack(
        [signs, present.any(axis=2)[:, :idle_outputs], present.any(axis=1)[:, fold.inputs - idle_inputs :]]
    )


def read_weights(fold: Fold, word: Value) -> Value:
    """The array's weights from a word of `weight_rom`."""
    if not fold.binary:
        return word
    count, (idle_outputs, idle_inputs) = fold.outputs * fold.inputs, fold.idle_lanes
    outputs = [word[count + lane] for lane in range(idle_outputs)] or [Const(1)] * fold.outputs
    inputs = [Const(1)] * (fold.inputs - idle_inputs) + [word[count + idle_outputs + n] for n in range(idle_inputs)]
    present = [output & source for output in outputs for source in inputs]
    return Cat(Cat(exists, exists & word[place]) for place, exists in enumerate(present))
