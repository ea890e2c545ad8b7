"""What happens between two hellos: the self-test, its report, and then the host's images."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ..core import golden
from ..core.graph import INPUT
from ..core.network import SCORE_BITS
from ..core.vectors import synthetic_images
from ..rtl.blocks.logic import Block, Counter, Credits, beats, delay, fires, lookup, pick
from ..rtl.blocks.storage import Memories, to_bits
from ..rtl.blocks.streams import Queue, Regroup, Regrouping, chain
from ..rtl.plan.core_plan import Plan
from .protocol import BITS_PER_BYTE, IDENTITY, TAGS, TIMED_IMAGES, VERSION, WireFormat


class Session(Block):
    def __init__(self, plan: Plan, clock_hz: int) -> None:
        self.plan, self.clock_hz, self.layout = plan, clock_hz, WireFormat(plan.network)
        self.memories = Memories(plan.board.family, luts_per_block=60)
        self.vector = synthetic_images(plan.network.graph.input_shape, 1)
        inputs = {"pixel": 8, "pixel_valid": 1, "image_ok": 1, "hello_tag": 8, "last_score": 1}
        super().__init__(
            {name: In(width) for name, width in inputs.items()}
            | dict.fromkeys(("overflow", "reply_last", "tested", "passed"), Out(1))
            | {"to_core": Out(beats(plan.network.ranges[INPUT], plan.lanes[INPUT]))}
            | {"from_core": In(stream.Signature(SCORE_BITS)), "reply": Out(stream.Signature(8))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._feed(m)
        self._answer(m, self._self_test(m))
        return m

    def _feed(self, m: Module) -> None:
        """The stored image, as fast as the core takes it; after the self-test, the host's pixels."""
        plan, values, lanes = self.plan, self.plan.network.ranges[INPUT], self.plan.lanes[INPUT]
        line_cycles = self.layout.image_bytes * BITS_PER_BYTE * self.clock_hz / plan.board.baud
        # A core that is slower than the line falls behind within each image, and catches up before the next.
        depth = plan.beats(INPUT) + 8 if 2 * plan.cycles_per_image > line_cycles else 8
        m.submodules.queue = queue = Queue(self.to_core.signature, depth, self.memories)
        m.submodules.gather = gather = Regroup(values, Regrouping(lanes, 1, lanes))
        chain(m, queue.o, {}, self.to_core)
        m.d.comb += [gather.i.valid.eq(self.pixel_valid), gather.i.payload.eq(self.pixel), gather.o.ready.eq(1)]
        m.d.sync += self.overflow.eq(gather.o.valid & ~(queue.has_room & self.tested))

        contents = to_bits(self.vector.reshape(-1, lanes), 8)
        feeding = Signal(init=1)
        reads = feeding & queue.has_room
        beat = Counter(m, len(contents), reads, "test_beat")
        with m.If(Counter(m, TIMED_IMAGES + 1, beat.wraps, "test_image").wraps):
            m.d.sync += feeding.eq(0)
        stored = self.memories.build_rom(m, contents, beat.value)
        from_host = gather.o.valid & queue.has_room & self.tested
        m.d.comb += [
            queue.reserve.eq(reads | from_host),
            queue.write.eq(from_host | delay(m, reads, self.memories.rom_latency(*contents.shape), reset=True)),
            queue.payload.eq(Mux(self.tested, gather.o.payload.as_value(), stored)),
        ]

    def _self_test(self, m: Module) -> Value:
        """Compares every score with the golden model's, and returns the cycle counter."""
        expected, bits = golden.run(self.plan.network, self.vector)[0], 8 * self.layout.score_bytes
        arrives = delay(m, self.from_core.valid & ~self.tested, reset=True)
        index = Counter(m, len(expected), arrives, "test_score")
        wanted = lookup([score % (1 << bits) for score in expected.tolist()], index.value)
        wrong, timing = Signal(), Signal()
        with m.If(delay(m, arrives, reset=True) & (delay(m, wanted) != delay(m, self.from_core.payload[:bits], 2))):
            m.d.sync += wrong.eq(1)
        finished = Counter(m, TIMED_IMAGES + 1, index.wraps, "test_result").wraps
        with m.If(index.wraps):
            m.d.sync += timing.eq(~finished)
        with m.If(delay(m, finished, reset=True)):
            m.d.sync += self.tested.eq(1)
        m.d.comb += self.passed.eq(self.tested & ~wrong)
        cycles = Signal(range(2 * TIMED_IMAGES * self.plan.cycles_per_image))
        m.d.sync += cycles.eq(cycles + timing)
        return cycles

    def _answer(self, m: Module, cycles: Value) -> None:
        """The report once, then each image's scores, but only after its checksum has proved good."""
        identity = IDENTITY.pack(VERSION, self.layout.model_hash, self.clock_hz)
        counted = Cat(cycles, Const(0, 32))
        report = [
            self.hello_tag,
            *map(Value.cast, identity),
            *(counted.word_select(n, 8) for n in range(4)),
            self.passed,
        ]
        reported, tagged, taken = Signal(), Signal(), fires(self.reply)
        position = Counter(m, len(report), taken & ~reported, "report_byte")
        byte = Counter(m, self.layout.score_bytes, taken & tagged, "score_byte")
        ends = byte.wraps & self.last_score
        tag = Counter(m, TAGS, ends, "reply_tag")
        vouched = Credits(m, most=TAGS - 1, start=0, name="vouched")
        m.d.comb += [vouched.give.eq(self.image_ok), vouched.take.eq(ends)]
        with m.If(taken):
            m.d.sync += [reported.eq(reported | position.last), tagged.eq(reported & ~ends)]
        score = pick([self.from_core.payload.word_select(n, 8) for n in range(self.layout.score_bytes)], byte.value)
        m.d.comb += [
            self.reply.valid.eq(Mux(reported, vouched.available & self.from_core.valid, self.tested)),
            self.reply.payload.eq(Mux(reported, Mux(tagged, score, tag.value), delay(m, pick(report, position.value)))),
            self.reply_last.eq(Mux(reported, tagged & byte.last & self.last_score, position.last)),
            self.from_core.ready.eq(~self.tested | byte.wraps),
        ]
