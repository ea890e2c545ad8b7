"""How a layer is folded onto a MAC array: its sizes, its schedule and its cycles.

The array works through these nested loops, one step each cycle:

    for each output row
      for each block: `pixel_lanes` neighbouring output pixels
        for each pass: `pe` neighbouring output channels
          for each position in a fused pool's window (only one without such a pool)
            for each tap that any of the pass's kernels has
              for each word: `simd` input channels

A pass's finished sums wait in a slot until the drain has requantised them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.network import Integers
from .memories import Memories, select_latency
from .multipliers import MAX_PRODUCT_LATENCY, DspMultiplier, Multiplier, Product
from .spram import SpramRom
from .workload import Workload

CREDIT_LATENCY = 4
"""The most cycles from emptying a slot, or a place in a queue, to being able to claim it again."""
PES_PER_CELL = 4
"""An activation reaches this many PEs at once, and the next cell of PEs a cycle later."""

_MOST_RADIX4_TERMS = 4  # An 8-bit weight has four digits.
_FETCH_LATENCY = 8  # From claiming a slot to operands at the array, at most: sequencer, ROM and credits.
_QUEUE_HEADROOM = 1.5  # A queue of flip-flops is sized for this many times its stage's mean output rate.

# Where offset multipliers break even. These follow from `estimates._offset_saving` for 8-bit activations.
_SHARED_SUM_COST = 1.4  # The shared sum of the activations costs what this many PEs save.
_EXTRA_ADDER_COST = 1.6  # Adding that sum in one PE costs what this many of its products save.
_LEAST_SAVING = 4  # The saving must exceed that of this many products.


class AssignedMultiplier(NamedTuple):
    """One multiplier, in logic or a DSP, with the products that it makes. Every pixel lane has the same ones."""

    multiplier: Multiplier
    products: tuple[Product, ...]


class Ring(NamedTuple):
    """An input map as the line buffer holds it: row after row of words."""

    height: int
    width: int
    words_per_pixel: int

    @property
    def words_per_row(self) -> int:
        return self.width * self.words_per_pixel


class IdleLanes(NamedTuple):
    """How many PEs, and how many of the last SIMD lanes, have no weight in some steps."""

    pes: int
    simd: int


@dataclass(frozen=True, eq=False)
class Fold:
    """One layer's array. It makes `pixel_lanes * pe * simd` products each cycle; PE and SIMD are as in FINN."""

    work: Workload
    memories: Memories
    pixel_lanes: int
    """The neighbouring output pixels that are computed at once. It divides the output's width."""
    pe: int
    """The output channels that are computed at once. With groups it divides a group's, as `simd` does its inputs."""
    simd: int
    """The input channels that a PE multiplies at once. In a depthwise layer it is 1, and each PE has its own."""
    output_lanes: int
    """The values in a beat of the output stream. It divides `pe`, or is a multiple of it."""
    dsps_per_pixel_lane: int = 0
    """How many of `dsp_groups` get a DSP."""
    first_spram: int | None = None
    """Where the weights begin in SPRAM, if that is where they are."""

    # The schedule

    @property
    def multipliers(self) -> int:
        return self.pixel_lanes * self.pe * self.simd

    @cached_property
    def pass_cycles(self) -> list[int]:
        """The cycles of each pass in a block, over all of its runs."""
        cycles_per_tap = self.words_per_tap * self.work.runs_per_pass
        return [taps * cycles_per_tap for taps in self.work.pass_tap_counts(self.pe)]

    @cached_property
    def passes_in_table(self) -> int:
        """How many of a block's passes the sequencer's table of taps spells out.

        That is all of them, unless they read the same words and fill whole slots. Then one slot's passes are repeated.
        """
        passes = len(self.pass_cycles)
        alike = self.work.uniform and self.work.groups == 1
        return self.passes_per_slot if alike and passes % self.passes_per_slot == 0 else passes

    @property
    def table_repeats(self) -> int:
        """How often the sequencer goes through its table in one block."""
        return len(self.pass_cycles) // self.passes_in_table

    @cached_property
    def block_cycles(self) -> int:
        return sum(self.pass_cycles)

    @property
    def cycles(self) -> int:
        """The cycles that the array needs for one image."""
        return self.work.result.pixels // self.pixel_lanes * self.block_cycles

    @property
    def intake_cycles(self) -> int:
        """With at least this many cycles for an image, the line buffer takes pixels as fast as they come."""
        return self.work.arrivals * math.ceil(self.work.source.channels / self.word_lanes)

    # The line buffer

    @property
    def word_lanes(self) -> int:
        """The channels in one of the line buffer's words."""
        return self.pe if self.work.depthwise else self.simd

    @property
    def word_bits(self) -> int:
        return self.word_lanes * self.work.input_range.bits

    @cached_property
    def words_per_pixel(self) -> int:
        return self.work.pixels_per_tap * math.ceil(self.work.source.channels / self.word_lanes)

    @property
    def words_per_tap(self) -> int:
        """A pass reads only the words that hold its own group's channels. In a depthwise layer that is one."""
        return 1 if self.work.depthwise else self.words_per_pixel // self.work.groups

    @property
    def ring(self) -> Ring:
        return Ring(self.work.map.height, self.work.map.width, self.words_per_pixel)

    @cached_property
    def line_buffer_depth(self) -> int:
        """This is a power of two, so that addresses wrap by themselves."""
        words = self.work.buffered_rows * self.work.map.width * self.words_per_pixel
        return 1 << max(words + self.latency - 1, 1).bit_length()

    @property
    def line_latency(self) -> int:
        """The cycles from the line buffer's address to the first pixel lane's word."""
        return 1 + self.memories.buffer_latency(self.line_buffer_depth, self.word_bits)

    # The multipliers

    @cached_property
    def dsp(self) -> DspMultiplier:
        return DspMultiplier(self.work.input_range, self.work.weight_range, self.memories.family.dsp)

    @cached_property
    def dsp_groups(self) -> list[tuple[Product, ...]]:
        """The products that each DSP could take, fullest DSPs first. No DSP spans two cells."""
        if not self.work.numbers.mac.is_exact or not self.work.mults:
            return []
        cells = [range(self.pe)[first : first + PES_PER_CELL] for first in range(0, self.pe, PES_PER_CELL)]
        groups = [group for cell in cells for group in self.dsp.groups(cell, self.simd, self.work.depthwise)]
        return sorted(groups, key=len, reverse=True)

    @cached_property
    def offset_pes(self) -> range:
        """The PEs that use `work.offset_logic`: those without a DSP, if they repay the shared sum."""
        on_dsps = self.dsp_groups[: self.dsps_per_pixel_lane]
        first = max((product.pe + 1 for group in on_dsps for product in group), default=0)
        saving = (self.pe - first - _SHARED_SUM_COST) * (self.simd - _EXTRA_ADDER_COST)
        pays = self.work.offset_logic and self.simd > 1 and saving > _LEAST_SAVING
        return range(first, self.pe) if pays else range(0)

    @cached_property
    def assigned_multipliers(self) -> list[AssignedMultiplier]:
        on_dsps = self.dsp_groups[: self.dsps_per_pixel_lane]
        taken = {product for group in on_dsps for product in group}
        assigned = [AssignedMultiplier(self.dsp, group) for group in on_dsps]
        for pe in range(self.pe):
            logic = self.work.offset_logic if self.work.offset_logic and pe in self.offset_pes else self.work.logic
            products = (Product(pe, lane) for lane in range(self.simd))
            assigned += [AssignedMultiplier(logic, (product,)) for product in products if product not in taken]
        return assigned

    @property
    def shortfall(self) -> Integers:
        """For each output channel, what its accumulator lacks of the true sum."""
        missing = np.zeros_like(self.ordered_weights)
        for multiplier, products in self.assigned_multipliers:
            for product in products:
                missing[:, *product] = multiplier.shortfall(self.ordered_weights[:, *product])
        pass_starts = np.cumsum([0, *self.pass_cycles[:-1]]) // self.work.runs_per_pass
        return np.add.reduceat(missing.sum(axis=2), pass_starts).ravel()[: self.work.result.channels]

    # The weights

    @cached_property
    def ordered_weights(self) -> Integers:
        """The weights in the order of use: steps of a block with each pass run once, PEs, SIMD lanes."""
        pass_taps = self.work.pass_taps(self.pe)
        spare_pes = -self.work.result.channels % self.pe
        spare_lanes = -self.work.depth % self.simd
        weights = np.pad(self.work.numbers.weights, [(0, 0), (0, 0), (0, 0), (0, spare_lanes)])
        weights = np.pad(weights, [(0, spare_pes), (0, 0), (0, 0), (0, 0)], mode="edge")
        # The axes are pass, PE, tap row, tap column, word and SIMD lane.
        by_pass = weights.reshape(len(pass_taps), self.pe, *pass_taps.shape[1:], -1, self.simd)
        return np.moveaxis(by_pass, 1, 4)[pass_taps].reshape(-1, self.pe, self.simd).astype(np.int64)

    @property
    def binary(self) -> bool:
        """Whether each weight is -1 or 1, and so is stored as its sign."""
        return self.work.logic.stored_range == (-1, 1)

    @property
    def idle_lanes(self) -> IdleLanes:
        return IdleLanes(pes=0 if self.work.uniform else self.pe, simd=-self.work.depth % self.simd)

    @property
    def weight_rom_shape(self) -> tuple[int, int]:
        """The depth and width of `roms.weight_rom`."""
        weights = self.pe * self.simd
        width = weights + sum(self.idle_lanes) if self.binary else weights * self.work.logic.stored_range.bits
        return self.block_cycles // self.work.runs_per_pass, width

    @property
    def spram_rom(self) -> SpramRom | None:
        return None if self.first_spram is None else SpramRom(*self.weight_rom_shape, self.first_spram)

    # The slots and the drain

    @property
    def beats_per_pixel(self) -> int:
        return math.ceil(self.work.result.channels / self.output_lanes)

    @property
    def passes_per_slot(self) -> int:
        """A slot holds at least one output beat for each pixel lane, so it has a bank for each of this many passes."""
        return max(1, self.output_lanes // self.pe)

    @property
    def beats_per_slot(self) -> int:
        """The output beats that a slot holds for each pixel lane."""
        return max(1, self.pe // self.output_lanes)

    @cached_property
    def slots(self) -> int:
        """There are enough that the array never waits for one, as long as the next stage takes each beat at once."""
        round_trip = self.latency + CREDIT_LATENCY
        # With one pixel lane and one pass to a slot, the drain can empty each slot as soon as it is full.
        if self.pixel_lanes == self.passes_per_slot == 1:
            cycles_per_beat = max(1, (self.drain_latency + CREDIT_LATENCY) / self.queue_depth)
            if min(self.pass_cycles) >= round_trip + self.beats_per_slot * cycles_per_beat:
                return 1
            if min(self.pass_cycles) == max(self.pass_cycles):
                return 2 + math.ceil(round_trip / self.pass_cycles[0])
        # Otherwise one block's slots fill while another's are drained, and more are under way between them.
        slots_per_block = math.ceil(len(self.pass_cycles) / self.passes_per_slot)
        return math.ceil((2 + round_trip / self.block_cycles) * slots_per_block)

    @cached_property
    def queue_depth(self) -> int:
        """Room for the beats under way. Without LUT RAM each place is dear, so a stage with few beats gets less."""
        round_trip = self.drain_latency + CREDIT_LATENCY
        if self.memories.family.has_lut_ram:
            return 1 << (round_trip - 1).bit_length()
        busy = min(1, _QUEUE_HEADROOM * self.pixel_lanes * self.beats_per_pixel / self.block_cycles)
        return math.ceil(round_trip * busy)

    # The latencies

    @cached_property
    def array_latency(self) -> int:
        """The most cycles from operands at the first cell to sums written by the last."""
        skew = self.pixel_lanes - 1 + (self.pe - 1) // PES_PER_CELL
        multiply = 1 + MAX_PRODUCT_LATENCY
        terms = self.simd * max(_MOST_RADIX4_TERMS, 2 * self.work.numbers.mac.stages)
        adder_tree = (terms - 1).bit_length()
        accumulate = 3 if self.work.pool else 1
        return skew + multiply + adder_tree + accumulate

    @property
    def slot_latency(self) -> int:
        """The cycles from a slot's number to its sums."""
        return self.memories.buffer_latency(self.slots, self.work.accumulator.bits) if self.slots > 1 else 1

    @cached_property
    def drain_latency(self) -> int:
        """The most cycles from starting to read a slot to having its values in the queue."""
        read = 4 if self.memories.registered else 2
        choose_beat = select_latency(self.beats_per_slot) + select_latency(self.pixel_lanes)
        rescale = len(self.work.rescaler.digits).bit_length()
        shift_clip_and_write = 3
        return read + choose_beat + rescale + shift_clip_and_write

    @property
    def latency(self) -> int:
        """The most cycles from claiming a slot to being able to read it."""
        return self.array_latency + _FETCH_LATENCY + (2 if self.memories.registered else 0)
