"""Requantises each pixel's sums, one each cycle, into a word for the memory or into the scores' queue."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed

from ....targets.cells import Write
from ...plan.core_plan import score_range
from ...plan.engine import EnginePlan
from ...plan.engine.estimates import NUMBER_BANKS
from ..logic import Counter, beats, delay, delay_control, shape_of, wire
from ..memories import build_rom
from ..requantiser import clipped, rescaled
from ..streams import Queue
from ..sums import Term
from .array import Sums
from .records import read_record

_NUMBERS_LATENCY = 2  # A block RAM's word passes a register on its way into the multiplier.


class Drain:
    """`step` is the operation that is at the array's operands, and `fetched` the one whose `word` has arrived.

    Attributes:
        scores: The stream of scores.
        last_channel, latency: A pulse, and the cycles from it until a pixel's last code shifts into `written`.
    """

    def __init__(
        self, m: Module, plan: EnginePlan, sums: Sums, step: Any, fetched: Any, word: Value, header: Any, written: Value
    ) -> None:
        self._m = m
        self._plan = plan
        array = plan.program.schedule.array

        # The channels are counted ahead of their sums, so that their numbers arrive with them.
        starts = delay(m, step, sums.latency - _NUMBERS_LATENCY)
        draining = Signal()
        channel = Counter(m, array.pe, draining, "drained_channel")
        m.d.sync += draining.eq(starts.ends_pixel | (draining & ~channel.last))
        numbers = self._numbers(starts, channel, fetched, word)
        queued = [Signal(value.shape(), reset_less=True, name="queued_sum") for value in sums.values]
        takes_sums = delay(m, starts.ends_pixel, _NUMBERS_LATENCY)
        for register, new, following in zip(queued, sums.values, queued[1:] + sums.values[-1:], strict=True):
            m.d.sync += register.eq(Mux(takes_sums, new, following))

        scaled = rescaled(m, plan.program.rescale, queued[0], numbers)
        code, code_latency = self._through_table(self._code(scaled, header), header)
        self.last_channel = channel.wraps
        self.latency = _NUMBERS_LATENCY + code_latency
        fields = [written.word_select(pe, array.field_bits) for pe in range(array.pe)]
        with m.If(delay_control(m, draining, self.latency)):
            m.d.sync += [field.eq(value) for field, value in zip(fields, [*fields[1:], code], strict=True)]
        self.scores = self._queue(scaled, delay_control(m, draining, _NUMBERS_LATENCY) & numbers.is_score)

    def _numbers(self, starts: Any, channel: Counter, fetched: Any, word: Value) -> Any:
        """The passes' numbers lie in a ring. The counted channel's come `_NUMBERS_LATENCY` cycles later."""
        m = self._m
        program = self._plan.program
        per_pass = program.schedule.number_words
        depth = NUMBER_BANKS * per_pass
        write = Write(fetched.fetches_numbers, Counter(m, depth, fetched.fetches_numbers, "fetched_number").value, word)
        ends_pass = Signal()
        with m.If(starts.ends_pixel):
            m.d.sync += ends_pass.eq(starts.ends_pass)
        bank = Counter(m, NUMBER_BANKS, channel.wraps & ends_pass, "drained_pass")
        address = Cat(wire(m, channel.value, range(per_pass)), bank.value)
        return delay(m, read_record(m, self._plan.memories, program.numbers, depth, write, address))

    def _code(self, scaled: Term, header: Any) -> Term:
        """Clips to the codes from 0 to the header's largest, all of whose bits are set."""
        m = self._m
        bits = len(header.largest_code)
        value = wire(m, scaled.value, signed(max(len(scaled.value), bits + 2)))
        negative = delay(m, value[-1])
        overflows = delay(m, value[bits:-1].any() | (value[:bits] & ~header.largest_code).any())
        code = Mux(negative, 0, Mux(overflows, header.largest_code, delay(m, value[:bits])))
        return Term(delay(m, wire(m, code, bits)), scaled.bounds, latency=scaled.latency + 2)

    def _through_table(self, code: Term, header: Any) -> tuple[Value, int]:
        m = self._m
        program = self._plan.program
        if (table := program.table_rom) is None:
            return code.value, code.latency
        address = Cat(wire(m, code.value, program.table_index_bits), header.table)
        entry = build_rom(m, self._plan.memories, table, address)
        latency = self._plan.memories.rom_latency(*table.shape)
        return delay(m, Mux(header.has_table, entry, delay(m, code.value, latency))), code.latency + latency + 1

    def _queue(self, scaled: Term, is_score: Value) -> Any:
        """The sequencer pauses until it is empty, so there is always room for a pass's scores."""
        m = self._m
        network = self._plan.network
        scores = score_range(network)
        m.submodules.scores = queue = Queue(beats(scores, 1), self._plan.program.schedule.array.pe, self._plan.memories)
        score = clipped(m, scaled, network.ranges[network.graph.output])
        m.d.comb += queue.payload.eq(wire(m, score.value, shape_of(scores)))
        m.d.comb += [queue.write.eq(delay_control(m, is_score, score.latency)), queue.room.take.eq(queue.write)]
        return queue.o
