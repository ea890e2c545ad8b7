"""The ring of input rows that all of a layer's kernel shapes read."""

from typing import Any

import numpy as np
from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...targets.cells import Write
from ..plan.folding import Fold
from .logic import Block, Counter, Credits, beats, delay, fires, index_shape, lookup, shape_of, wire


class LineBuffer(Block):
    """Pixel lane `n` reads `n` strides to the right, `n` cycles later, from its own copy of the ring.

    `row_ready` says that the rows for one more row of output are in; `row_done` hands them back.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        word = data.ArrayLayout(shape_of(fold.work.inputs), fold.word_lanes)
        super().__init__(
            {
                "i": In(beats(fold.work.inputs, fold.word_lanes)),
                "row_ready": Out(1),
                "takes_row": In(1),
                "row_done": In(1),
                "address": In(range(fold.line_buffer_depth)),
                "outside": In(fold.pixels),
                "word": In(index_shape(fold.words_per_pixel)),
                "words": Out(data.ArrayLayout(word, fold.pixels)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold, grid, depth = Module(), self.fold, self.fold.grid, self.fold.line_buffer_depth
        window, rows_out = fold.work.window, fold.work.result.height
        capacity = min(depth // (grid.width * grid.channels), max(60, fold.work.buffered_rows))
        first, last = fold.work.rows_read
        completed_by, freed_by = np.bincount(last).tolist(), np.diff(first, append=grid.height).tolist()

        # Rows that a stride skips are handed back before they are written.
        free = Credits(m, most=capacity + window.stride[0] - 1, start=capacity, name="free_rows")
        most_ready = capacity if rows_out <= grid.height else (capacity // grid.height + 2) * rows_out
        ready = Credits(m, most=most_ready + window.padding[2], start=0, name="ready_rows")
        column = Counter(m, grid.width * grid.channels, fires(self.i), "column")
        # A row is claimed ahead of time, so that `ready` is a plain register.
        m.d.comb += free.take.eq(free.available & (~self.i.ready | column.wraps))
        with m.If(~self.i.ready | column.wraps):
            m.d.sync += self.i.ready.eq(free.available)
        for credits, row_ends, gifts in ((ready, column.wraps, completed_by), (free, self.row_done, freed_by)):
            ended = delay(m, row_ends, reset=True)
            row = Counter(m, len(gifts), ended, "row")
            m.d.sync += credits.give.eq(Mux(ended, lookup(gifts, row.value), 0))
        m.d.comb += [self.row_ready.eq(ready.available), ready.take.eq(self.takes_row)]

        enable, word = delay(m, fires(self.i), reset=True), delay(m, self.i.payload.as_value())
        write_address, read_address = Signal(range(depth)), self.address
        pad = self._pad()
        m.d.sync += write_address.eq(write_address + enable)
        for lane in range(fold.pixels):
            stored = fold.memories.build_buffer(m, depth, Write(enable, write_address, word), read_address)
            outside = delay(m, self.outside[lane], lane + fold.line_latency - 1)
            pad = pad if isinstance(pad, Const) else delay(m, pad, 1 if lane else fold.line_latency - 1)
            m.d.comb += self.words[lane].eq(delay(m, Mux(outside, pad, stored)))
            if lane + 1 < fold.pixels:
                enable, write_address, word = (delay(m, signal) for signal in (enable, write_address, word))
                read_address = delay(m, wire(m, read_address + window.stride[1] * grid.channels, range(depth)))
        return m

    def _pad(self) -> Value:
        """The word that stands in for `word` outside the map."""
        pad, lanes, bits = self.fold.work.numbers.pad, self.fold.word_lanes, self.fold.work.inputs.bits
        if pad is None or not any(self.fold.work.window.padding):
            return Const(0)
        rows = np.pad(pad % (1 << bits), (0, -len(pad) % lanes), mode="edge").reshape(-1, lanes).tolist()
        return lookup([sum(value << lane * bits for lane, value in enumerate(row)) for row in rows], self.word)
