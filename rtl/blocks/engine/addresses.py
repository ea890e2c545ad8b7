"""Works out where each operation reads, in `ADDRESS_LATENCY` cycles."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from ...plan.engine.program import Program
from ..logic import delay, index_shape, wire
from .sequencer import Loop, Sequencer


def map_address(
    m: Module, program: Program, sequencer: Sequencer, operations: Sequence[Any], header: Any, tap: Any
) -> Value:
    """`operations` has the operation of each cycle ago, and `tap` the entry of the one a cycle ago.

    A tap outside the map reads a word of padding in its place.
    """
    bits = program.address_bits
    origin = Signal(bits, reset_less=True)
    jump = delay(m, Mux(sequencer.column.last, header.to_next_row, header.to_next_pixel))
    starts_over = delay(m, sequencer.prepares)
    with m.If(starts_over | operations[1].ends_pixel):
        m.d.sync += origin.eq(Mux(starts_over, header.origin, origin + jump))
    tap_start = delay(m, wire(m, origin + tap.offset, bits))
    address = Signal(bits, reset_less=True, name="map_address")
    with m.If(operations[2].reads):
        m.d.sync += address.eq(Mux(operations[2].starts_tap, tap_start, address + header.word_stride))

    outside_rows = _is_outside(m, sequencer.row, operations[1].ends_row, operations[1].ends_pass, tap.top, tap.bottom)
    outside_columns = _is_outside(
        m, sequencer.column, operations[1].ends_pixel, operations[1].ends_row, tap.left, tap.right
    )
    outside = delay(m, outside_rows | outside_columns)
    return Mux(outside, delay(m, tap.pad_row, 2), address)


def program_address(m: Module, program: Program, moves_on: Value, restart: Value) -> Value:
    address = Signal(program.address_bits, init=program.first_row, name="program_address")
    with m.If(restart):
        m.d.sync += address.eq(program.first_row)
    with m.Elif(moves_on):
        m.d.sync += address.eq(address + 1)
    return address


def _is_outside(m: Module, loop: Loop, moves_on: Value, wraps: Value, first: Value, last: Value) -> Value:
    """Whether the pixel is among the `first` or the `last` of its axis, a cycle later."""
    farthest = (1 << len(first)) - 1
    from_start = Signal(index_shape(farthest + 1))
    with m.If(moves_on):
        m.d.sync += from_start.eq(Mux(wraps, 0, from_start + (from_start != farthest)))
    to_end = wire(m, Mux(loop.left[len(last) :].any(), -1, loop.left), len(last))
    return delay(m, from_start < first) | (delay(m, to_end) < delay(m, last))
