"""Turns accumulators into activations."""

import numpy as np
from amaranth.hdl import Module, Mux, Value

from ...core.network import Integers, Interval
from ..plan.folding import Fold
from .logic import delay, pick, shape_of, wire
from .storage import Bits, to_bits
from .sums import Term, add_up


class Requantiser:
    """Computes `clip((sum * multiplier + constant) >> shift)` for one beat of channels each cycle.

    The constant holds the bias, the rounding and every multiplier's shortfall.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold, work, numbers = fold, fold.work, fold.work.numbers
        self.shifts, shift_index = np.unique(numbers.shift, return_inverse=True)
        constant = (numbers.bias + fold.shortfall) * numbers.multiplier + (1 << numbers.shift - 1)
        constant += work.rescaler.shortfall(numbers.multiplier)
        self.fields: list[Integers] = [numbers.multiplier + work.rescaler.offset, constant, shift_index]
        self.ranges = [work.rescaler.code_range, _range(constant), _range(shift_index)]

    @property
    def table(self) -> Bits:
        """A word for each beat of a pixel."""
        fold = self.fold
        columns = [to_bits(field, values.bits) for field, values in zip(self.fields, self.ranges, strict=True)]
        spare = -fold.work.result.channels % fold.lanes
        return np.pad(np.hstack(columns), [(0, spare), (0, 0)], mode="edge").reshape(fold.beats_per_pixel, -1)

    def build(self, m: Module, sums: list[Value], word: Value) -> tuple[list[Value], int]:
        """The activations and their latency, from sums and their word of `table`."""
        work, results, latency, start = self.fold.work, [], 0, 0
        for accumulator in sums:
            fields = []
            for values in self.ranges:
                fields.append(wire(m, word[start : start + values.bits], shape_of(values)))
                start += values.bits
            code, constant, shift_index = fields
            (terms,) = work.rescaler.terms(m, [accumulator], code)
            total = add_up(m, [Term(constant, self.ranges[1]), *terms])
            shifted = [total.value.shift_right(shift) for shift in self.shifts.tolist()]
            scaled = delay(
                m, wire(m, pick([_at_least_one_bit(value) for value in shifted], delay(m, shift_index, total.time)))
            )
            results.append(delay(m, _clip(m, scaled, work.outputs)))
            latency = total.time + 2
        return results, latency


def _range(values: Integers) -> Interval:
    return Interval(min(int(values.min()), 0), max(int(values.max()), 1))


def _at_least_one_bit(value: Value) -> Value:
    return value if len(value) else Value.cast(0)


def _clip(m: Module, value: Value, limits: Interval) -> Value:
    """Looks at the bits above the limit; a comparison would take a carry chain."""
    kept = limits.high.bit_length()
    value = wire(m, value, range(-(1 << max(len(value), kept + 1)), 0))
    negative, above = value[-1], value[kept:-1]
    underflows = negative & ~above.all() if limits.signed else negative
    return wire(m, Mux(underflows, limits.low, Mux(~negative & above.any(), limits.high, value)), shape_of(limits))
