"""Walks a fold's schedule: one step a cycle, while there are rows to read and slots to fill."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from .folding import Fold
from .logic import Block, Counter, delay, index_shape, lookup, wire

READ_LATENCY = 1
"""From a step to its `address` and `outside`."""


class Sequencer(Block):
    """Nothing after this block stalls: a step goes out only once its row and its slot are certain."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        flags = dict.fromkeys(("valid", "ends_pass", "ends_slot", "ends_row"), 1)
        super().__init__(
            {
                "row_ready": In(1),
                "takes_row": Out(1),
                "slot_ready": In(1),
                "takes_slot": Out(1),
                "step": Out(data.StructLayout(flags | {"bank": index_shape(fold.passes_per_slot)})),
                "weight_address": Out(index_shape(fold.block_cycles)),
                "address": Out(range(fold.line_buffer_depth)),
                "outside": Out(fold.pixels),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold, grid = Module(), self.fold, self.fold.grid
        pass_taps = fold.work.pass_taps(fold.outputs)
        passes, rows, columns = np.nonzero(pass_taps)
        down, across = rows - pass_taps.shape[1] // 2, columns - pass_taps.shape[2] // 2
        ends_pass = np.diff(passes, append=len(pass_taps)) > 0
        bank = passes % fold.passes_per_slot
        ends_slot = ends_pass & ((bank == fold.passes_per_slot - 1) | (passes == passes[-1]))

        # The counters run one step ahead of `held`, which waits for its credits.
        advance = Signal()
        word = Counter(m, grid.channels, advance, "word")
        tap = Counter(m, len(passes), word.wraps, "tap")
        block = Counter(m, grid.width // fold.pixels, tap.wraps, "block")
        row = Counter(m, grid.height, block.wraps, "row")
        origin = Signal(range(fold.line_buffer_depth))
        with m.If(tap.wraps):
            m.d.sync += origin.eq(origin + fold.pixels * grid.channels)

        def held(value: Value, *, init: int = 0, reset: bool = False) -> Signal:
            register = Signal(value.shape(), init=init, reset_less=not reset, name="held")
            with m.If(advance):
                m.d.sync += register.eq(value)
            return register

        def of_tap(table: Any) -> Value:
            return lookup(table.astype(int).tolist(), tap.value)

        row_ends = word.last & tap.last & block.last
        needs_row = held(held(row_ends, init=1, reset=True), reset=True)
        needs_slot = held(word.last & of_tap(ends_pass & (bank == 0)), reset=True)
        m.d.comb += advance.eq((self.row_ready | ~needs_row) & (self.slot_ready | ~needs_slot))
        m.d.comb += [self.takes_row.eq(advance & needs_row), self.takes_slot.eq(advance & needs_slot)]
        issued = wire(m, advance & held(Value.cast(1), reset=True))

        m.d.sync += [
            self.step.valid.eq(issued),
            self.step.ends_pass.eq(issued & held(word.last & of_tap(ends_pass))),
            self.step.ends_slot.eq(issued & held(word.last & of_tap(ends_slot))),
            self.step.ends_row.eq(issued & held(row_ends)),
            self.step.bank.eq(held(of_tap(bank))),
        ]
        m.d.comb += self.weight_address.eq(Counter(m, fold.block_cycles, self.step.valid, "cycle").value)

        offset = (down * grid.width + across) * grid.channels
        address = delay(m, held(origin) + held(of_tap(offset))) + delay(m, held(word.value))
        m.d.comb += self.address.eq(delay(m, address, READ_LATENCY))

        y = delay(m, held(row.value) + held(of_tap(down)))
        x = delay(m, held(lookup(range(0, grid.width, fold.pixels), block.value)) + held(of_tap(across)))
        off_rows = (y < 0) | (y >= grid.height) if down.any() else 0
        reach = int(abs(across).max())
        outside = [
            off_rows
            | (x < -lane if lane < reach else 0)
            | (x >= grid.width - lane if lane >= fold.pixels - reach else 0)
            for lane in range(fold.pixels)
        ]
        m.d.comb += self.outside.eq(delay(m, Cat(Value.cast(flag)[0] for flag in outside), READ_LATENCY))
        return m
