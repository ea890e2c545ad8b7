"""Turns an accumulator into an activation: `clip((sum * multiplier + constant) >> shift)`."""

from typing import Any

from amaranth.hdl import Const, Module, Mux, Value, signed
from amaranth.lib import data

from ...core.network import Interval
from ..plan.roms import RequantiserRom
from .logic import delay, pick, shape_of, wire
from .multipliers import Radix4Circuit
from .sums import Term, add_up


def channel_layout(rom: RequantiserRom) -> data.StructLayout:
    """One channel's part of a word of the ROM."""
    return data.StructLayout({name: shape_of(field.bounds) for name, field in rom.fields.items()})


def requantise(m: Module, rom: RequantiserRom, accumulator: Value, numbers: Any) -> Term:
    """`numbers` is the channel's `channel_layout`, in the same cycle as its accumulator."""
    work = rom.fold.work
    (partial_products,) = Radix4Circuit(work.rescaler).terms(m, [accumulator], numbers.multiplier_code)
    total = add_up(m, [Term(numbers.constant, rom.fields["constant"].bounds), *partial_products])
    shifted = [_at_least_one_bit(total.value.shift_right(shift)) for shift in rom.shifts]
    scaled = delay(m, pick(shifted, delay(m, numbers.shift_index, total.latency)))
    return Term(_clip(m, scaled, work.output_range), work.output_range, latency=total.latency + 1).delayed(m)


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
