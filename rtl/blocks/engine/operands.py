"""From the memory's words to each step's activations and weights, `OPERAND_LATENCY` cycles after its word."""

from typing import Any, NamedTuple

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed

from ....targets.cells import Write
from ...plan.engine import EnginePlan
from ...plan.engine.array import Array
from ..logic import delay, pick, wire
from ..memories import build_buffer

OPERAND_LATENCY = 2


class Activations(NamedTuple):
    first: list[Value]
    """What each PE gets in its first SIMD lane."""
    shared: list[Value]
    """What all PEs get in each further lane. They are 0 in a depthwise routine."""


def activations(m: Module, array: Array, operation: Any, word: Value, header: Any) -> Activations:
    """`operation` is the one whose word this is. The word is held, and moves down by `simd` channels each step."""
    held = [Signal(array.code_bits, reset_less=True, name="held") for _ in range(array.pe)]
    for index, channel in enumerate(held):
        with m.If(operation.reads):
            m.d.sync += channel.eq(word.word_select(index, array.field_bits))
        if index + array.simd < array.pe:
            with m.Elif(operation.steps):
                m.d.sync += channel.eq(held[index + array.simd])

    def value(code: Value) -> Value:
        """An approximate multiplier takes signed values as they are."""
        is_needed = any(key.signed for key in array.banks)
        return wire(m, code + header.lowest_input, array.code_bits) if is_needed else code

    common = delay(m, value(held[0]))
    own = [delay(m, value(Mux(header.depthwise, channel, held[0]))) for channel in held[1:]]
    shared = [delay(m, Mux(header.depthwise, 0, value(channel))) for channel in held[1 : array.simd]]
    return Activations([common, *own] if array.has_depthwise else [common] * array.pe, shared)


def weights(m: Module, plan: EnginePlan, coming: Any, operation: Any, word: Value, header: Any) -> list[list[Value]]:
    """By SIMD lane and PE, from a cache that a pass's first run fills. `coming` is the next cycle's `operation`."""
    schedule = plan.program.schedule
    array = schedule.array
    step = Signal(range(schedule.cache_depth), name="cached_step")
    with m.If(operation.steps):
        m.d.sync += step.eq(Mux(operation.ends_run | header.holds_weights, 0, step + 1))
    read_address = delay(m, step)

    # One bit is set, for the number of this fetch among its step's.
    turn = Signal(array.simd, init=1, name="fetch_turn")
    with m.If(coming.steps):
        m.d.sync += turn.eq(1)
    with m.Elif(coming.fetches_weights):
        m.d.sync += turn.eq(turn << 1)

    by_lane = []
    for lane in range(array.simd):
        is_due = header.depthwise | pick([turn[lane // per_field] for per_field in array.packings], header.packing)
        unpacked = pick([_unpacked(m, array, word, lane, per_field) for per_field in array.packings], header.packing)
        write = Write(delay(m, coming.fetches_weights & is_due), step, unpacked)
        cached = build_buffer(m, plan.memories, schedule.cache_depth, write, read_address)
        by_lane.append([cached.word_select(pe, array.stored_bits) for pe in range(array.pe)])
    return by_lane


def _unpacked(m: Module, array: Array, word: Value, lane: int, per_field: int) -> Value:
    """One lane's weight for each PE, out of a word that has this many in each field."""
    bits = array.field_bits // per_field
    parts = (word.word_select(pe, array.field_bits).word_select(lane % per_field, bits) for pe in range(array.pe))
    return Cat(wire(m, part.as_signed(), signed(array.stored_bits)) for part in parts)
