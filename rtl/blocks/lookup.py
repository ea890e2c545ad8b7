"""An activation function as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module
from amaranth.lib.wiring import In, Out

from ...core.network import Integers, Interval
from .logic import Block, beats, delay, fires
from .storage import Bits, Memories, to_bits
from .streams import Queue, chain


@dataclass(frozen=True, eq=False)
class Table:
    entries: Integers
    inputs: Interval
    outputs: Interval
    lanes: int
    memories: Memories

    @property
    def contents(self) -> Bits:
        """Addressed by the input's bits, so negative inputs come last."""
        return to_bits(np.roll(self.entries, self.inputs.low), self.outputs.bits)

    @property
    def latency(self) -> int:
        return self.memories.rom_latency(len(self.entries), self.outputs.bits)

    @property
    def queue_depth(self) -> int:
        return self.latency + 4


class LookupStage(Block):
    def __init__(self, table: Table) -> None:
        self.table = table
        super().__init__({"i": In(beats(table.inputs, table.lanes)), "o": Out(beats(table.outputs, table.lanes))})

    def elaborate(self, platform: Any) -> Module:
        m, table = Module(), self.table
        m.submodules.queue = queue = Queue(self.o.signature, table.queue_depth, table.memories)
        chain(m, queue.o, {}, self.o)
        entries = [table.memories.build_rom(m, table.contents, value.as_unsigned()) for value in self.i.payload]
        m.d.comb += [self.i.ready.eq(queue.has_room), queue.reserve.eq(fires(self.i)), queue.payload.eq(Cat(entries))]
        m.d.comb += queue.write.eq(delay(m, fires(self.i), table.latency, reset=True))
        return m
