"""Walks the nested loops of `plan/folding.py`: one step a cycle, while there are rows to read and slots to fill.

The glossary in `docs/architecture.md` defines step, pass, block, tap, slot and credit.

It has no states, only counters. A step that has its credits at once passes these stages:

    cycle t      counted   The loop counters stand at the step, and what follows from them is looked up.
    cycle t + 1  held      Those values are in registers. The step takes its credits here, or waits for them.
    cycle t + 2  issued    `step` and `weight_address` show it, and the parts of its read address are added up.
    cycle t + 3  read      `read` shows it to the line buffer.

The first two move together, whenever `advance` is high. From the third on, nothing can stall.
"""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from ..plan.folding import Fold
from .line_buffer import read_request
from .logic import CREDIT, Component, Counter, delay, index_shape, lookup, wire

READ_LATENCY = 1
"""The cycles from an issued step to its `read`."""


def step_layout(fold: Fold) -> data.StructLayout:
    """What the array must know of a step. All flags are low in a cycle without one.

    Fields:
        valid: There is a step, whose products are to be added.
        ends_pass: It is the last of its pass, so the sums are complete and start afresh.
        replays: Its pass will run again, for another position in a fused pool's window.
        ends_slot: It completes the last sums of a slot.
        ends_row: It is the last step of an output row.
        bank: The part of the slot that its pass's sums go to.
    """
    flags = dict.fromkeys(("valid", "ends_pass", "replays", "ends_slot", "ends_row"), 1)
    return data.StructLayout(flags | {"bank": index_shape(fold.passes_per_slot)})


class Sequencer(Component):
    """A step is issued only once its input rows and a slot for its sums are certain.

    Ports:
        rows: The line buffer's credits. The first step of each output row takes one.
        slots: A credit for each empty slot. The step that will write a slot's first sums takes one.
        step: The issued step, as `step_layout`. It appears in the cycle after it took its credits.
        weight_address: Where that step's weights lie, in the same cycle as `step`.
        read: That step's `read_request`, `READ_LATENCY` cycles after `step`.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        super().__init__(
            {
                "rows": In(CREDIT),
                "slots": In(CREDIT),
                "step": Out(step_layout(fold)),
                "weight_address": Out(index_shape(fold.weight_rom_shape[0])),
                "read": Out(read_request(fold)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        loops = _Loops(m, self.fold)
        self._take_credits(m, loops)
        self._issue(m, loops)
        self._address_weights(m)
        self._address_activations(m, loops)
        self._find_padding(m, loops)
        return m

    def _take_credits(self, m: Module, loops: _Loops) -> None:
        """Advances unless the held step needs a credit that is not there."""
        needs_row = loops.held(loops.starts_row, reset=True)
        needs_slot = loops.held(loops.finishes_tap & loops.of_tap(loops.taps.opens_slot), reset=True)
        m.d.comb += [
            loops.advance.eq((self.rows.available | ~needs_row) & (self.slots.available | ~needs_slot)),
            self.rows.take.eq(loops.advance & needs_row),
            self.slots.take.eq(loops.advance & needs_slot),
        ]

    def _issue(self, m: Module, loops: _Loops) -> None:
        holds_a_step = loops.held(Const(1), reset=True)  # This is low only in the first cycle after a reset.
        issues = wire(m, loops.advance & holds_a_step)
        m.d.sync += [
            self.step.valid.eq(issues),
            self.step.ends_pass.eq(issues & loops.held(loops.word.last & loops.at_last_tap_of_pass)),
            self.step.replays.eq(issues & loops.held(loops.replays)),
            self.step.ends_slot.eq(issues & loops.held(loops.finishes_tap & loops.of_tap(loops.taps.ends_slot))),
            self.step.ends_row.eq(issues & loops.held(loops.ends_row)),
            self.step.bank.eq(loops.held(loops.of_tap(loops.taps.bank))),
        ]

    def _address_weights(self, m: Module) -> None:
        """The weights lie in the order of use, so their address only counts the issued steps of a block."""
        depth = self.fold.weight_rom_shape[0]
        step = self.step
        address = _pass_counter(m, self.fold, depth, step.valid, ends_pass=step.ends_pass, replays=step.replays)
        m.d.comb += self.weight_address.eq(address.value)

    def _address_activations(self, m: Module, loops: _Loops) -> None:
        """The address is the block's origin, plus the pool position's, the tap's and the word's offsets."""
        work = self.fold.work
        ring = self.fold.ring
        origin = self._block_origin(m, loops)
        if work.pool:
            origin += _times(loops.pool_row, work.own_stride[0] * ring.words_per_row)
            origin += _times(loops.pool_column, work.own_stride[1] * ring.words_per_pixel)
        tap_offset = loops.of_tap(loops.taps.down * ring.words_per_row + loops.taps.across * ring.words_per_pixel)
        pixel = loops.issued(origin, tap_offset)

        if work.depthwise:
            # Pass `n` of a block reads word `n` of each pixel, which holds its own channels.
            passes_before_table = _times(loops.repeat, self.fold.passes_in_table)
            word = loops.issued(passes_before_table, loops.of_tap(loops.taps.pass_number))
        elif work.groups > 1:
            group = loops.taps.pass_number * self.fold.pe * work.groups // work.result.channels
            word = loops.issued(loops.word.value, loops.of_tap(group * self.fold.words_per_tap))
        else:
            word = loops.issued(loops.word.value)
        m.d.comb += self.read.address.eq(delay(m, pixel + word, READ_LATENCY))
        m.d.comb += self.read.word.eq(delay(m, word, READ_LATENCY))

    def _block_origin(self, m: Module, loops: _Loops) -> Value:
        """The address of the counted block's first input pixel, before padding. It wraps with the ring."""
        fold = self.fold
        ring = fold.ring
        result = fold.work.result
        stride_down, stride_across = fold.work.window.stride
        # These are the input pixels from one block's origin to the next one's.
        to_block = fold.pixel_lanes * stride_across
        to_row = to_block + stride_down * ring.width - result.width * stride_across
        to_image = to_row + (ring.height - result.height * stride_down) * ring.width
        place = Cat(loops.row.last, loops.block.last)  # The first is the low bit.
        pixels_by_place = [
            to_block,  # 0b00: within a row
            to_block,  # 0b01: within the last row
            to_row,  # 0b10: at the end of a row
            to_image,  # 0b11: at the end of the last row
        ]
        jumps = [pixels * ring.words_per_pixel % fold.line_buffer_depth for pixels in pixels_by_place]
        origin = Signal(range(fold.line_buffer_depth))
        with m.If(loops.repeat.wraps):
            m.d.sync += origin.eq(origin + lookup(jumps, place))
        return origin

    def _find_padding(self, m: Module, loops: _Loops) -> None:
        """Works out the first lane's place in the map, and compares it only with edges that a lane can cross."""
        fold = self.fold
        work = fold.work
        stride_down, stride_across = work.window.stride
        top, left, _, _ = work.window.padding
        y = _times(loops.row, stride_down)
        x = _times(loops.block, fold.pixel_lanes * stride_across)
        if work.pool:
            y += _times(loops.pool_row, work.own_stride[0])
            x += _times(loops.pool_column, work.own_stride[1])
        y = loops.issued(y, loops.of_tap(loops.taps.down))
        x = loops.issued(x, loops.of_tap(loops.taps.across))

        never = Const(0)
        can_leave_rows = top or (work.result.height - 1) * stride_down + work.window.size[0] > work.map.height
        above_or_below = (y < 0) | (y >= work.map.height) if can_leave_rows else never
        largest_x = (work.result.width - fold.pixel_lanes) * stride_across + work.window.size[1] - 1 - left
        outside = []
        for lane in range(fold.pixel_lanes):
            shift = lane * stride_across
            off_left = x < -shift if shift < left else never
            off_right = x >= work.map.width - shift if largest_x + shift >= work.map.width else never
            outside.append(above_or_below | off_left | off_right)
        m.d.comb += self.read.outside.eq(delay(m, Cat(outside), READ_LATENCY))


class _TapTable:
    """Columns with an entry for each tap of a block's first `fold.passes_in_table` passes, in running order."""

    def __init__(self, fold: Fold) -> None:
        top, left, _, _ = fold.work.window.padding
        passes, rows, columns = np.nonzero(fold.work.pass_taps(fold.pe)[: fold.passes_in_table])
        self.pass_number = passes
        self.down = rows - top
        """The tap's row in the map, counted from the block's origin. It is negative in the top padding."""
        self.across = columns - left
        self.bank = passes % fold.passes_per_slot
        self.ends_pass = np.diff(passes, append=fold.passes_in_table) > 0
        self.opens_slot = self.ends_pass & (self.bank == 0)
        self.ends_slot = self.ends_pass & ((self.bank == fold.passes_per_slot - 1) | (passes == passes[-1]))


class _Loops:
    """The counted stage: the loop counters from the innermost outwards, and what they say of the step that they are at.

    The loops over passes and taps are flattened into `tap`, which goes through a `_TapTable`. Where all passes have
    the same taps that table has only a few passes, and `repeat` counts how often it has been gone through.
    """

    def __init__(self, m: Module, fold: Fold) -> None:
        self._m = m
        self.taps = _TapTable(fold)
        self.advance = Signal()
        """High in each cycle in which the held step is issued, and the counted one takes its place."""
        self.at_last_tap_of_pass = Signal()

        self.word = Counter(m, fold.words_per_tap, self.advance, "word")
        pool_height, pool_width = fold.work.pool_size
        self.pool_column = Counter(m, pool_width, self.at_last_tap_of_pass & self.word.wraps, "pool_column")
        self.pool_row = Counter(m, pool_height, self.pool_column.wraps, "pool_row")
        self.replays = ~(self.pool_row.last & self.pool_column.last)
        """High if this pass will run again for another position of a fused pool, and so never without one."""
        self.tap = _pass_counter(
            m, fold, len(self.taps.bank), self.word.wraps, ends_pass=self.at_last_tap_of_pass, replays=self.replays
        )
        m.d.comb += self.at_last_tap_of_pass.eq(self.of_tap(self.taps.ends_pass))
        self.repeat = Counter(m, fold.table_repeats, self.tap.wraps, "repeat")
        self.block = Counter(m, fold.work.result.width // fold.pixel_lanes, self.repeat.wraps, "block")
        self.row = Counter(m, fold.work.result.height, self.block.wraps, "row")

        self.finishes_tap = self.word.last & ~self.replays
        """High at a tap's last word, in its pass's last run."""
        self.ends_row = self.finishes_tap & self.tap.last & self.repeat.last & self.block.last
        self.starts_row = self.held(self.ends_row, init=1, reset=True)
        """High if the held step, just ahead of the counted one, ends a row. A reset counts as the end of a row.

            counted step   a  b  c  d     Here `b` ends a row, and `c` starts the next.
            held step      .  a  b  c
            ends_row       0  1  0  0
            starts_row     1  0  1  0
        """

    def of_tap(self, column: NDArray[Any]) -> Value:
        """The counted tap's entry in a column of `taps`."""
        return lookup(column.astype(int).tolist(), self.tap.value)

    def held(self, value: Value, *, init: int = 0, reset: bool = False) -> Signal:
        """A register of the held stage, which takes `value` whenever the sequencer advances."""
        register = Signal(value.shape(), init=init, reset_less=not reset, name="held")
        with self._m.If(self.advance):
            self._m.d.sync += register.eq(value)
        return register

    def issued(self, value: Value, offset: Value | None = None) -> Signal:
        """A counted value, plus any offset, in the cycle in which its step is issued. They are added while held."""
        total = self.held(value)
        return delay(self._m, total if offset is None else total + self.held(offset))


class _ReplayingCounter:
    """Like `Counter`, but at the end of a pass that `replays` it goes back to where that pass began."""

    def __init__(self, m: Module, count: int, enable: Value, ends_pass: Value, replays: Value) -> None:
        self.value = Signal(index_shape(count), name="replaying")
        self.last = self.value == count - 1
        self.wraps = enable & self.last & ~replays
        pass_start = Signal(index_shape(count))
        following = Mux(ends_pass & replays, pass_start, Mux(self.last, 0, self.value + 1))
        with m.If(enable):
            m.d.sync += self.value.eq(following)
        with m.If(enable & ends_pass):
            m.d.sync += pass_start.eq(following)


def _pass_counter(
    m: Module, fold: Fold, count: int, enable: Value, *, ends_pass: Value, replays: Value
) -> Counter | _ReplayingCounter:
    """A counter that runs through one pass after another. Only a fused pool needs it to go back."""
    if fold.work.pool:
        return _ReplayingCounter(m, count, enable, ends_pass, replays)
    return Counter(m, count, enable, "index")


def _times(counter: Counter, factor: int) -> Value:
    """The counter's value times a constant. It is a table, because synthesis would spend a DSP on a product."""
    return counter.value if factor == 1 else lookup(range(0, counter.count * factor, factor), counter.value)
