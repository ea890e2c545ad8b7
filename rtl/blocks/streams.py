"""Blocks that move beats without computing on them."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...core.network import Interval
from ...targets.cells import Write
from ..plan.memories import Memories
from ..plan.stages import WidthConversion
from .logic import CREDIT, Component, Counter, Credits, beats, delay, fires
from .memories import build_buffer


def chain(m: Module, source: Any, components: dict[str, Any], sink: Any) -> None:
    """Adds the components to `m` and connects them, `o` to `i`, between two streams. Unequal widths are refused."""
    for name, component in components.items():
        m.submodules[name] = component
        wiring.connect(m, source, component.i)
        source = component.o
    wiring.connect(m, source, sink)


class Queue(Component):
    """A FIFO whose writer reserves a place first and fills it later, so that its pipeline never has to stall.

    Ports:
        room: A credit for each free place. Taking one reserves it.
        write, payload: Fill the oldest reserved place, in the cycle of reserving it or any later one.
        o: The beats in order, at the earliest two cycles after their `write`; with a depth of 1, one cycle after.
    """

    def __init__(self, output: stream.Signature, depth: int, memories: Memories) -> None:
        self.depth = depth
        self.memories = memories
        payload = output.members["payload"].shape
        super().__init__({"room": Out(CREDIT), "write": In(1), "payload": In(payload), "o": Out(output)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        room = Credits(m, most=self.depth, start=self.depth, name="free_places")
        room.offer(m, self.room)
        if self.depth == 1:
            with m.If(self.write):
                m.d.sync += self.o.payload.eq(self.payload)
            m.d.sync += self.o.valid.eq(self.write | (self.o.valid & ~self.o.ready))
            m.d.comb += room.give.eq(fires(self.o))
            return m

        stored = Credits(m, most=self.depth, start=0, name="stored")
        tail = Counter(m, self.depth, self.write, "tail")
        write = Write(self.write, tail.value, Value.cast(self.payload))
        m.d.comb += stored.give.eq(self.write)

        # The RAM's read registers are the output's, and move on together.
        output_free = ~self.o.valid | self.o.ready
        head = Counter(m, self.depth, stored.take, "head")
        m.d.comb += stored.take.eq(output_free & stored.available)
        m.d.comb += self.o.payload.eq(build_buffer(m, self.memories, self.depth, write, head.value, output_free))
        holds_a_beat = Signal(self.memories.buffer_latency(self.depth, len(write.word)))
        with m.If(output_free):
            m.d.sync += holds_a_beat.eq(Cat(stored.available, holds_a_beat))
        m.d.comb += self.o.valid.eq(holds_a_beat[-1])
        m.d.comb += room.give.eq(delay(m, stored.take, reset=True))
        return m


class SkidBuffer(Component):
    """Cuts every combinational path between `i` and `o`, `ready` included. It delays a beat by one cycle."""

    def __init__(self, signature: stream.Signature) -> None:
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word = Signal(self.i.payload.shape(), reset_less=True)
        # The spare register catches the one beat that arrives before `i.ready` can fall.
        spare = Signal(self.i.payload.shape(), reset_less=True)
        spare_empty = Signal(init=1)
        output_free = ~self.o.valid | self.o.ready
        m.d.comb += [self.i.ready.eq(spare_empty), self.o.payload.eq(word)]
        m.d.sync += spare_empty.eq(output_free | (spare_empty & ~self.i.valid))
        with m.If(spare_empty):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(output_free):
            m.d.sync += self.o.valid.eq(self.i.valid | ~spare_empty)
            m.d.sync += word.eq(Mux(spare_empty, self.i.payload, spare))
        return m


class WidthConverter(Component):
    """Changes how many channels a beat carries between `i` and `o`. Each pixel starts a new beat on both sides.

    It gathers input beats into a group, and scatters that as output beats. A half with nothing to do is only wires.
    """

    def __init__(self, values: Interval, conversion: WidthConversion) -> None:
        self.values = values
        self.conversion = conversion
        super().__init__({"i": In(beats(values, conversion.lanes_in)), "o": Out(beats(values, conversion.lanes_out))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        group = beats(self.values, self.conversion.gathered * self.conversion.lanes_in).create(path=("group",))
        self._gather(m, group)
        if self.conversion.buffered:
            m.submodules.skid = skid = SkidBuffer(group.signature)
            wiring.connect(m, group, skid.i)
            group = skid.o
        self._scatter(m, group)
        return m

    def _gather(self, m: Module, group: Any) -> None:
        conversion = self.conversion
        if conversion.gathered == 1:
            wiring.connect(m, wiring.flipped(self.i), wiring.flipped(group))
            return
        word = self.i.payload.as_value()
        in_pixel = Counter(m, conversion.beats_in, fires(self.i), "beat_in")
        in_group = Counter(m, conversion.gathered, fires(self.i), "place_in", restart=in_pixel.last)
        m.d.comb += self.i.ready.eq(~group.valid | group.ready)
        with m.If(self.i.ready):
            m.d.sync += group.valid.eq(self.i.valid & (in_group.last | in_pixel.last))
        for index in range(conversion.gathered):
            register = Signal(len(word), reset_less=True, name="gathered")
            with m.If(self.i.ready & (in_group.value == index)):
                m.d.sync += register.eq(word)
            m.d.comb += group.payload.as_value().word_select(index, len(word)).eq(register)

    def _scatter(self, m: Module, group: Any) -> None:
        conversion = self.conversion
        word = group.payload.as_value()
        if conversion.scattered == 1:
            # The two widths may differ here, but only by lanes past the pixel's last channel.
            m.d.comb += [self.o.valid.eq(group.valid), self.o.payload.eq(word), group.ready.eq(self.o.ready)]
            return
        in_pixel = Counter(m, conversion.beats_out, fires(self.o), "beat_out")
        in_group = Counter(m, conversion.scattered, fires(self.o), "place_out", restart=in_pixel.last)
        shifter = Signal(len(word), reset_less=True, name="scattered")
        m.d.comb += self.o.payload.eq(shifter)
        m.d.comb += group.ready.eq(~self.o.valid | (self.o.ready & (in_group.last | in_pixel.last)))
        with m.If(group.ready):
            m.d.sync += [self.o.valid.eq(group.valid), shifter.eq(word)]
        with m.Elif(self.o.ready):
            m.d.sync += shifter.eq(shifter.shift_right(len(self.o.payload.as_value())))
