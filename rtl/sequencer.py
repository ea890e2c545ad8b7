"""Walks a fold's schedule: one step a cycle, while there are rows to read and slots to fill."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from .folding import Fold
from .logic import Block, Counter, delay, index_shape, lookup, wire

READ_LATENCY = 1
"""From a step to its `address`, `outside` and `word`."""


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
                "word": Out(index_shape(fold.words_per_pixel)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold, grid = Module(), self.fold, self.fold.grid
        pass_taps, result = fold.work.pass_taps(fold.outputs)[: fold.listed_passes], fold.work.result
        (row_step, column_step), (top, left, _, _) = fold.work.window.stride, fold.work.window.padding
        passes, rows, columns = np.nonzero(pass_taps)
        down, across = rows - top, columns - left
        ends_pass = np.diff(passes, append=len(pass_taps)) > 0
        bank = passes % fold.passes_per_slot
        ends_slot = ends_pass & ((bank == fold.passes_per_slot - 1) | (passes == passes[-1]))

        # The counters run one step ahead of `held`, which waits for its credits.
        advance = Signal()
        word = Counter(m, fold.words_per_tap, advance, "word")
        tap = Counter(m, len(passes), word.wraps, "tap")
        repeat = Counter(m, len(fold.pass_cycles) // fold.listed_passes, tap.wraps, "repeat")
        block = Counter(m, result.width // fold.pixels, repeat.wraps, "block")
        row = Counter(m, result.height, block.wraps, "row")
        origin = Signal(range(fold.line_buffer_depth))
        with m.If(repeat.wraps):
            m.d.sync += origin.eq(origin + lookup(self._origin_steps(), Cat(row.last, block.last)))

        def held(value: Value, *, init: int = 0, reset: bool = False) -> Signal:
            register = Signal(value.shape(), init=init, reset_less=not reset, name="held")
            with m.If(advance):
                m.d.sync += register.eq(value)
            return register

        def of_tap(table: Any) -> Value:
            return lookup(table.astype(int).tolist(), tap.value)

        row_ends = word.last & tap.last & repeat.last & block.last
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
        in_pixel = held(word.value)
        if fold.work.depthwise:
            in_pixel = held(_times(repeat, fold.listed_passes)) + held(of_tap(passes))
        in_pixel = delay(m, in_pixel)
        address = delay(m, held(origin) + held(of_tap(offset))) + in_pixel
        m.d.comb += [self.address.eq(delay(m, address, READ_LATENCY)), self.word.eq(delay(m, in_pixel, READ_LATENCY))]

        y = delay(m, held(_times(row, row_step)) + held(of_tap(down)))
        x = delay(m, held(_times(block, fold.pixels * column_step)) + held(of_tap(across)))
        leaves_rows = top or (result.height - 1) * row_step + down.max() >= grid.height
        off_rows = (y < 0) | (y >= grid.height) if leaves_rows else 0
        furthest = (result.width - fold.pixels) * column_step + int(across.max())
        outside = [
            off_rows
            | (x < -shift if shift < left else 0)
            | (x >= grid.width - shift if furthest + shift >= grid.width else 0)
            for shift in range(0, fold.pixels * column_step, column_step)
        ]
        m.d.comb += self.outside.eq(delay(m, Cat(Value.cast(flag)[0] for flag in outside), READ_LATENCY))
        return m

    def _origin_steps(self) -> list[int]:
        """In words: twice to the next block, then to the next row, and to the next image."""
        grid, result, stride = self.fold.grid, self.fold.work.result, self.fold.work.window.stride
        to_block = self.fold.pixels * stride[1]
        to_row = to_block + stride[0] * grid.width - result.width * stride[1]
        to_image = to_row + (grid.height - result.height * stride[0]) * grid.width
        return [step * grid.channels % self.fold.line_buffer_depth for step in (to_block, to_block, to_row, to_image)]


def _times(counter: Counter, factor: int) -> Value:
    """A table, because synthesis would spend a DSP on a product."""
    return counter.value if factor == 1 else lookup(range(0, counter.count * factor, factor), counter.value)
