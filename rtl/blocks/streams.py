"""Blocks that move beats without computing on them."""

import math
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...core.network import Interval
from .logic import Block, Counter, Credits, beats, delay, fires
from .storage import Memories


class Queue(Block):
    """A FIFO whose writer reserves a place first and may fill it any time later."""

    def __init__(self, output: stream.Signature, depth: int, memories: Memories) -> None:
        self.depth, self.memories = depth, memories
        payload = In(output.members["payload"].shape)
        super().__init__({"has_room": Out(1), "reserve": In(1), "write": In(1), "payload": payload, "o": Out(output)})

    def elaborate(self, platform: Any) -> Module:
        m, depth = Module(), self.depth
        room = Credits(m, most=depth, start=depth, name="room")
        m.d.comb += [self.has_room.eq(room.available), room.take.eq(self.reserve)]
        if depth == 1:
            with m.If(self.write):
                m.d.sync += self.o.payload.eq(self.payload)
            m.d.sync += self.o.valid.eq(self.write | (self.o.valid & ~self.o.ready))
            m.d.comb += room.give.eq(fires(self.o))
            return m
        stored = Credits(m, most=depth, start=0, name="stored")
        write, read = self.memories.build_ram(m, depth, len(self.payload.as_value()))
        moves = ~self.o.valid | self.o.ready
        m.d.comb += [stored.give.eq(self.write), stored.take.eq(moves & stored.available)]
        m.d.comb += room.give.eq(delay(m, stored.take, reset=True))
        m.d.comb += [write.en.eq(self.write), write.data.eq(self.payload), read.en.eq(moves)]
        m.d.comb += write.addr.eq(Counter(m, depth, self.write, "tail").value)
        m.d.comb += read.addr.eq(Counter(m, depth, stored.take, "head").value)
        m.d.comb += self.o.payload.eq(read.data)
        with m.If(moves):
            m.d.sync += self.o.valid.eq(stored.available)
        return m


class Skid(Block):
    """Cuts every combinational path between two streams, `ready` included."""

    def __init__(self, signature: stream.Signature) -> None:
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m, empty = Module(), Signal(init=1)
        spare, word = (Signal(self.i.payload.shape(), reset_less=True, name=name) for name in ("spare", "word"))
        moves = ~self.o.valid | self.o.ready
        m.d.comb += [self.i.ready.eq(empty), self.o.payload.eq(word)]
        m.d.sync += empty.eq(moves | (empty & ~self.i.valid))
        with m.If(empty):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(moves):
            m.d.sync += [self.o.valid.eq(self.i.valid | ~empty), word.eq(Mux(empty, self.i.payload, spare))]
        return m


@dataclass(frozen=True)
class Regrouping:
    """From one beat width to another, by way of a group that whole beats of both fill."""

    channels: int
    lanes_in: int
    lanes_out: int

    @property
    def beats_in(self) -> int:
        return math.ceil(self.channels / self.lanes_in)

    @property
    def beats_out(self) -> int:
        return math.ceil(self.channels / self.lanes_out)

    @property
    def gathered(self) -> int:
        """Input beats in a group."""
        return min(math.lcm(self.lanes_in, self.lanes_out) // self.lanes_in, self.beats_in)

    @property
    def scattered(self) -> int:
        """Output beats in a group."""
        return min(math.lcm(self.lanes_in, self.lanes_out) // self.lanes_out, self.beats_out)


class Regroup(Block):
    """Changes how many channels a beat carries. Each pixel starts a new beat."""

    def __init__(self, values: Interval, regrouping: Regrouping) -> None:
        self.values, self.regrouping = values, regrouping
        super().__init__({"i": In(beats(values, regrouping.lanes_in)), "o": Out(beats(values, regrouping.lanes_out))})

    def elaborate(self, platform: Any) -> Module:
        m, sizes = Module(), self.regrouping
        group = beats(self.values, sizes.gathered * sizes.lanes_in).create(path=("group",))
        self._gather(m, group)
        self._scatter(m, group)
        return m

    def _gather(self, m: Module, group: Any) -> None:
        sizes, word = self.regrouping, self.i.payload.as_value()
        if sizes.gathered == 1:
            m.d.comb += [group.valid.eq(self.i.valid), group.payload.eq(word), self.i.ready.eq(group.ready)]
            return
        beat = Counter(m, sizes.beats_in, fires(self.i), "beat_in")
        place = Counter(m, sizes.gathered, fires(self.i), "place_in", restart=beat.last)
        m.d.comb += self.i.ready.eq(~group.valid | group.ready)
        with m.If(self.i.ready):
            m.d.sync += group.valid.eq(self.i.valid & (place.last | beat.last))
        for index in range(sizes.gathered):
            register = Signal(len(word), reset_less=True, name="gathered")
            with m.If(self.i.ready & (place.value == index)):
                m.d.sync += register.eq(word)
            m.d.comb += group.payload.as_value().word_select(index, len(word)).eq(register)

    def _scatter(self, m: Module, group: Any) -> None:
        sizes, word = self.regrouping, group.payload.as_value()
        if sizes.scattered == 1:
            m.d.comb += [self.o.valid.eq(group.valid), self.o.payload.eq(word), group.ready.eq(self.o.ready)]
            return
        beat = Counter(m, sizes.beats_out, fires(self.o), "beat_out")
        place = Counter(m, sizes.scattered, fires(self.o), "place_out", restart=beat.last)
        register = Signal(len(word), reset_less=True, name="scattered")
        m.d.comb += [
            group.ready.eq(~self.o.valid | (self.o.ready & (place.last | beat.last))),
            self.o.payload.eq(register),
        ]
        with m.If(group.ready):
            m.d.sync += [self.o.valid.eq(group.valid), register.eq(word)]
        with m.Elif(self.o.ready):
            m.d.sync += register.eq(register.shift_right(len(self.o.payload.as_value())))


def chain(m: Module, source: Any, blocks: dict[str, Any], sink: Any) -> None:
    """Adds the blocks to `m` and joins them, `o` to `i`, between two streams."""
    for name, block in blocks.items():
        m.submodules[name] = block
    sources = [source, *(block.o for block in blocks.values())]
    sinks = [*(block.i for block in blocks.values()), sink]
    for output, taker in zip(sources, sinks, strict=True):
        m.d.comb += [taker.valid.eq(output.valid), taker.payload.eq(output.payload), output.ready.eq(taker.ready)]
