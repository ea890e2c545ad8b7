"""The ring of input rows that all of a layer's kernel shapes read."""

from typing import Any

import numpy as np
from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from .folding import Fold
from .logic import Block, Counter, Credits, beats, delay, fires, lookup, shape_of, wire

LINE_LATENCY = 2
"""From `address` to the first pixel lane's word."""


class LineBuffer(Block):
    """Pixel lane `n` reads the pixel `n` to the right, `n` cycles later, from its own copy of the ring.

    `row_ready` says that the rows for one more row of output are in; `row_done` hands them back.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        word = data.ArrayLayout(shape_of(fold.work.inputs), fold.inputs)
        super().__init__(
            {
                "i": In(beats(fold.work.inputs, fold.inputs)),
                "row_ready": Out(1),
                "takes_row": In(1),
                "row_done": In(1),
                "address": In(range(fold.line_buffer_depth)),
                "outside": In(fold.pixels),
                "words": Out(data.ArrayLayout(word, fold.pixels)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold, grid, depth = Module(), self.fold, self.fold.grid, self.fold.line_buffer_depth
        capacity = min(depth // (grid.width * grid.channels), 63)
        # Row n of the output waits for row `last[n]` of the input, and is also the last to read row n of it.
        last = np.minimum(np.arange(grid.height) + fold.work.taps.shape[1] // 2, grid.height - 1)
        completed_by = np.bincount(last).tolist()

        free = Credits(m, most=capacity, start=capacity, name="free_rows")
        ready = Credits(m, most=capacity, start=0, name="ready_rows")
        column = Counter(m, grid.width * grid.channels, fires(self.i), "column")
        # A row is claimed ahead of time, so that `ready` is a plain register.
        m.d.comb += free.take.eq(free.available & (~self.i.ready | column.wraps))
        with m.If(~self.i.ready | column.wraps):
            m.d.sync += self.i.ready.eq(free.available)
        for credits, row_ends, name in ((ready, column.wraps, "written"), (free, self.row_done, "read")):
            ended = delay(m, row_ends, reset=True)
            row = Counter(m, grid.height, ended, f"row_{name}")
            m.d.sync += credits.give.eq(Mux(ended, lookup(completed_by, row.value), 0))
        m.d.comb += [self.row_ready.eq(ready.available), ready.take.eq(self.takes_row)]

        enable, word = delay(m, fires(self.i), reset=True), delay(m, self.i.payload.as_value())
        write_address, read_address = Signal(range(depth)), self.address
        m.d.sync += write_address.eq(write_address + enable)
        for lane in range(fold.pixels):
            write, read = fold.memories.build_ram(m, depth, len(word))
            m.d.comb += [write.en.eq(enable), write.addr.eq(write_address), write.data.eq(word)]
            m.d.comb += read.addr.eq(read_address)
            outside = delay(m, self.outside[lane], lane + 1)
            m.d.comb += self.words[lane].eq(delay(m, Mux(outside, 0, read.data)))
            if lane + 1 < fold.pixels:
                enable, write_address, word = (delay(m, signal) for signal in (enable, write_address, word))
                read_address = delay(m, wire(m, read_address + grid.channels, range(depth)))
        return m
