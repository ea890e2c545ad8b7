"""Walks a fold's schedule: one step a cycle, while there are rows to read and slots to fill."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ..plan.folding import Fold
from .logic import Block, Counter, delay, index_shape, lookup, wire

READ_LATENCY = 1
"""From a step to its `address`, `outside` and `word`."""


class Sequencer(Block):
    """Nothing after this block stalls: a step goes out only once its row and its slot are certain."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        flags = dict.fromkeys(("valid", "ends_pass", "again", "ends_slot", "ends_row"), 1)
        super().__init__(
            {
                "row_ready": In(1),
                "takes_row": Out(1),
                "slot_ready": In(1),
                "takes_slot": Out(1),
                "step": Out(data.StructLayout(flags | {"bank": index_shape(fold.passes_per_slot)})),
                "weight_address": Out(index_shape(fold.weight_rom_shape[0])),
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
        # Behind a fused pool, each pass runs again for every position in the pooling window.
        passed, position = Signal(), []
        for count in reversed(fold.work.positions):
            position.insert(0, Counter(m, count, position[0].wraps if position else passed & word.wraps, "position"))
        again = ~(position[0].last & position[1].last)
        tap = _counter(m, len(passes), word.wraps, passed, again, fold.work.replays > 1)
        m.d.comb += passed.eq(lookup(ends_pass.astype(int).tolist(), tap.value))
        down_by, across_by = (_times(*each) for each in zip(position, fold.work.position_step, strict=True))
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

        row_ends = word.last & tap.last & ~again & repeat.last & block.last
        needs_row = held(held(row_ends, init=1, reset=True), reset=True)
        needs_slot = held(word.last & ~again & of_tap(ends_pass & (bank == 0)), reset=True)
        m.d.comb += advance.eq((self.row_ready | ~needs_row) & (self.slot_ready | ~needs_slot))
        m.d.comb += [self.takes_row.eq(advance & needs_row), self.takes_slot.eq(advance & needs_slot)]
        issued = wire(m, advance & held(Value.cast(1), reset=True))

        m.d.sync += [
            self.step.valid.eq(issued),
            self.step.ends_pass.eq(issued & held(word.last & passed)),
            self.step.again.eq(issued & held(again)),
            self.step.ends_slot.eq(issued & held(word.last & ~again & of_tap(ends_slot))),
            self.step.ends_row.eq(issued & held(row_ends)),
            self.step.bank.eq(held(of_tap(bank))),
        ]
        step = self.step
        cycle = _counter(m, fold.weight_rom_shape[0], step.valid, step.ends_pass, step.again, fold.work.replays > 1)
        m.d.comb += self.weight_address.eq(cycle.value)

        offset = (down * grid.width + across) * grid.channels
        in_pixel = held(word.value)
        if fold.work.depthwise:
            in_pixel = held(_times(repeat, fold.listed_passes)) + held(of_tap(passes))
        in_pixel = delay(m, in_pixel)
        start, y, x = held(origin), held(_times(row, row_step)), held(_times(block, fold.pixels * column_step))
        if fold.work.pool:
            rows_on, columns_on = (step * grid.channels for step in fold.work.position_step)
            start = held(origin + _times(position[0], rows_on * grid.width) + _times(position[1], columns_on))
            y, x = held(_times(row, row_step) + down_by), held(_times(block, fold.pixels * column_step) + across_by)
        address = delay(m, start + held(of_tap(offset))) + in_pixel
        m.d.comb += [self.address.eq(delay(m, address, READ_LATENCY)), self.word.eq(delay(m, in_pixel, READ_LATENCY))]

        y = delay(m, y + held(of_tap(down)))
        x = delay(m, x + held(of_tap(across)))
        leaves_rows = top or (result.height - 1) * row_step + fold.work.window.size[0] > grid.height
        off_rows = (y < 0) | (y >= grid.height) if leaves_rows else 0
        furthest = (result.width - fold.pixels) * column_step + fold.work.window.size[1] - 1 - left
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


class _Replaying:
    """A counter that goes back to the start of its run whenever that `ends` and is wanted `again`."""

    def __init__(self, m: Module, count: int, step: Value, ends: Value, again: Value) -> None:
        self.value, start = Signal(index_shape(count), name="replaying"), Signal(index_shape(count), name="run_start")
        self.last = self.value == count - 1
        self.wraps = step & self.last & ~again
        following = Mux(ends & again, start, Mux(self.last, 0, self.value + 1))
        with m.If(step):
            m.d.sync += self.value.eq(following)
        with m.If(step & ends):
            m.d.sync += start.eq(following)


def _counter(m: Module, count: int, step: Value, ends: Value, again: Value, replays: bool) -> Counter | _Replaying:
    return _Replaying(m, count, step, ends, again) if replays else Counter(m, count, step, "step")


def _times(counter: Counter, factor: int) -> Value:
    """A table, because synthesis would spend a DSP on a product."""
    return counter.value if factor == 1 else lookup(range(0, counter.count * factor, factor), counter.value)
