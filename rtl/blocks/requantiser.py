"""Turns an accumulator into an activation: `clip((sum * multiplier + constant) >> shift)`."""

from dataclasses import replace
from typing import Any

from amaranth.hdl import Const, Module, Mux, Value, signed

from ...core.network import Interval
from ..plan.rescale import Rescale
from .logic import delay, pick, shape_of, wire
from .multipliers import Radix4Circuit
from .sums import Term, add_up


def rescaled(m: Module, rescale: Rescale, accumulator: Value, numbers: Any) -> Term:
    """`numbers` has the channel's `rescale.fields`, in the same cycle as its accumulator."""
    (partial_products,) = Radix4Circuit(rescale.multiplier).terms(m, [accumulator], numbers.multiplier_code)
    total = add_up(m, [Term(numbers.constant, rescale.fields["constant"].bounds), *partial_products])
    for stage, shifts in enumerate(rescale.shift_stages):
        shifted = [_at_least_one_bit(total.value.shift_right(shift)) for shift in shifts]
        chosen = pick(shifted, delay(m, numbers[f"shift{stage}"], total.latency))
        total = replace(total, value=chosen).delayed(m)
    return total


def clipped(m: Module, scaled: Term, limits: Interval) -> Term:
    return Term(_clip(m, scaled.value, limits), limits, latency=scaled.latency).delayed(m)


def _at_least_one_bit(value: Value) -> Value:
    return value if len(value) else Const(0)


def _clip(m: Module, value: Value, limits: Interval) -> Value:
    """The limits are those of a width, so it looks at the bits above that. A comparison would take a carry chain."""
    kept_bits = limits.high.bit_length()
    value = wire(m, value, signed(max(len(value), kept_bits + 1) + 1))
    negative = value[-1]
    excess = value[kept_bits:-1]
    underflows = negative & ~excess.all() if limits.signed else negative
    overflows = ~negative & excess.any()
    return wire(m, Mux(underflows, limits.low, Mux(overflows, limits.high, value)), shape_of(limits))
