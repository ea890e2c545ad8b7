"""Joins an engine's parts. An operation passes them at fixed times, so its flags simply travel beside it:

cycle 0   The sequencer issues it.
1 to 3    Its tap is looked up, and its address worked out.
3         It is at the memory's port, unless the sequencer has left that cycle to a result's write.
6         Its word has arrived (later from many block RAMs), and goes to a record, the cache or the held word.
8         Its step's operands are at the array.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value

from ....core.graph import INPUT
from ....targets.cells import Write
from ...plan.engine import EnginePlan
from ...plan.engine.schedule import ADDRESS_LATENCY
from ..logic import Counter, delay, delay_control, probe
from ..memories import record_layout
from ..weights import LOAD
from . import operands
from .addresses import map_address, program_address
from .array import sums
from .drain import Drain
from .intake import Intake
from .memory import MainMemory
from .records import hold_header, read_record
from .sequencer import Sequencer
from .streaming import Streaming

_SCORES_LATENCY = 3  # The last score leaves its queue, and the sequencer learns of that.


def build_engine(outer: Module, plan: EnginePlan, pixels: Any, reset: Value, load: Value | None, streamed: Any) -> Any:
    """Like `build_pipeline`. `streamed` is the stream of the plan's `streamed_words`, if it has any."""
    m = Module()
    outer.submodules.engine = ResetInserter(delay(outer, reset))(m)
    program = plan.program
    schedule = program.schedule
    memory = MainMemory(plan)
    header: Any = Signal(record_layout(program.headers.fields))
    sequencer = Sequencer(m, schedule, header)

    arrival = ADDRESS_LATENCY + plan.memory.latency
    operations = [sequencer.operation, delay(m, sequencer.operation, reset=True)]
    while len(operations) <= arrival + operands.OPERAND_LATENCY:
        operations.append(delay(m, operations[-1]))
    fetched = operations[arrival]
    step = operations[-1]

    # The values go from the input or the drain into the memory, and from there through the array to the drain.
    m.d.comb += header.eq(hold_header(m, program.headers, fetched.fetches_header, memory.word))
    activations = operands.activations(m, schedule.array, fetched, memory.word, header)
    weights = operands.weights(m, plan, operations[arrival - 1], fetched, memory.word, header)
    totals = sums(m, plan, activations, weights, step, header)
    drain = Drain(m, plan, totals, step, fetched, memory.word, header, memory.written)
    intake = Intake(m, plan, pixels, sequencer.takes_input, memory.written)
    m.d.comb += [sequencer.input_ends.eq(intake.ends), sequencer.scores_wait.eq(drain.scores.valid)]
    until_written = len(operations) + totals.latency + schedule.array.pe + drain.latency + _SCORES_LATENCY
    assert until_written <= schedule.pause_cycles, "the planner's pauses allow for the drain's latency"

    # A result's write takes the place of the operation that would have reached the memory with it.
    steals = delay_control(m, drain.last_channel, drain.latency - ADDRESS_LATENCY - 1)
    stolen = delay(m, steals)
    writes_result = delay(m, stolen, ADDRESS_LATENCY)
    stops = steals
    moves_on = operations[ADDRESS_LATENCY].fetches
    loads = None if load is None else LOAD(load)
    if plan.streamed_words:
        fetches = sequencer.operation.fetches
        streaming = Streaming(m, program, streamed, loads, fetches=fetches, restart=sequencer.restarts, stolen=stolen)
        stops |= streaming.stops
        moves_on &= ~delay(m, streaming.stays, ADDRESS_LATENCY)
        loads = streaming.load
    m.d.sync += sequencer.advance.eq(~stops)

    tap = _tap_entry(m, plan, sequencer, fetched, memory.word)
    in_map = map_address(m, program, sequencer, operations, header, tap)
    in_program = program_address(m, program, moves_on, delay(m, sequencer.takes_input))
    m.d.comb += memory.write.eq(writes_result | intake.writes)
    destination = _destination(m, plan, sequencer, header, memory.write, Mux(writes_result, 1, intake.to_next_word))
    read_address = Mux(operations[ADDRESS_LATENCY].fetches, in_program, in_map)
    m.d.comb += memory.address.eq(Mux(memory.write, destination, read_address))
    memory.build(m, loads)

    _add_probes(outer, m, plan, sequencer, delay(m, writes_result), memory.written, drain.scores)
    return drain.scores


def _tap_entry(m: Module, plan: EnginePlan, sequencer: Sequencer, fetched: Any, word: Value) -> Any:
    """A pass's taps follow its numbers, and stay until another pass brings new ones."""
    depth = plan.program.schedule.tap_depth
    place = Signal(range(depth), reset_less=True, name="fetched_tap")
    with m.If(fetched.fetches_numbers | fetched.fetches_tap):
        m.d.sync += place.eq(Mux(fetched.fetches_numbers, 0, place + 1))
    write = Write(fetched.fetches_tap, place, word)
    return read_record(m, plan.memories, plan.program.taps, depth, write, sequencer.tap)


def _destination(m: Module, plan: EnginePlan, sequencer: Sequencer, header: Any, writes: Value, jump: Value) -> Value:
    """Where the next word is written. A routine's passes fill its planes in order, so it is set only once for each."""
    input_place = plan.program.place(INPUT)
    address = Signal(plan.program.address_bits, init=input_place, name="destination")
    starts_routine = delay(m, sequencer.prepares_routine, reset=True)
    with m.If(sequencer.restarts):
        m.d.sync += address.eq(input_place)
    with m.Elif(starts_routine | writes):
        m.d.sync += address.eq(Mux(writes, address + jump, header.destination))
    return address


def _add_probes(
    outer: Module, m: Module, plan: EnginePlan, sequencer: Sequencer, writes: Value, word: Value, scores: Any
) -> None:
    """Shows each routine's words to a bench as a stream of values. Synthesis removes all this."""
    array = plan.program.schedule.array
    pauses = sum(each.pauses for each in plan.program.schedule.passes)
    turn = Counter(m, pauses, sequencer.resumes, "routine")
    for number, routine in enumerate(array.routines[:-1]):
        low, bits = routine.result_range.low, routine.result_range.bits
        values = Cat((word.word_select(pe, array.field_bits) + low)[:bits] for pe in range(array.pe))
        probe(outer, routine.name, values, writes & (turn.value == number), ready=writes)
    probe(outer, array.routines[-1].name, scores.payload.as_value(), scores.valid, scores.ready)
