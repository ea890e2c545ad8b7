"""How a layer is folded onto a MAC array: its schedule, sizes and cycles. No hardware here."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.layers import Shape
from ...core.network import Integers
from ..blocks.dsps import DSP_LATENCY, Dsp
from ..blocks.loaded import LoadedRom
from ..blocks.logic import select_latency
from ..blocks.multipliers import Multiplier
from ..blocks.storage import Memories
from .workload import Workload

CELL_OUTPUTS = 4
"""An activation reaches this many multipliers at once, and the next cell a cycle later."""


class Unit(NamedTuple):
    """One multiplier or DSP block in each pixel lane."""

    multiplier: Multiplier
    products: tuple[tuple[int, int], ...]
    """Each as (output lane, input lane)."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Each cycle multiplies `inputs` channels of one tap for `outputs` kernels at `pixels` neighbouring pixels.

    In a depthwise layer `inputs` is 1, and each output lane has an input channel of its own.
    """

    work: Workload
    memories: Memories
    pixels: int
    outputs: int
    inputs: int
    lanes: int
    """Values in a beat of the output stream; it divides `outputs` or is a multiple of it."""
    dsp_units: int = 0
    first_spram: int | None = None
    """Where the weights begin in SPRAM, if that is where they are."""

    @property
    def multipliers(self) -> int:
        return self.pixels * self.outputs * self.inputs

    @property
    def word_lanes(self) -> int:
        """The channels in one of the line buffer's words."""
        return self.outputs if self.work.depthwise else self.inputs

    @cached_property
    def words_per_pixel(self) -> int:
        return self.work.pixels_per_tap * math.ceil(self.work.source.channels / self.word_lanes)

    @property
    def words_per_tap(self) -> int:
        return 1 if self.work.depthwise else self.words_per_pixel

    @cached_property
    def pass_cycles(self) -> list[int]:
        words = self.words_per_tap * self.work.replays
        return [steps * words for steps in self.work.pass_steps(self.outputs)]

    @cached_property
    def listed_passes(self) -> int:
        """The passes that the sequencer has a table of. Where all have the same taps, it repeats those of one slot."""
        passes = len(self.pass_cycles)
        return self.passes_per_slot if self.work.uniform and passes % self.passes_per_slot == 0 else passes

    @cached_property
    def block_cycles(self) -> int:
        """A block is all channels of `pixels` output pixels."""
        return sum(self.pass_cycles)

    @property
    def cycles(self) -> int:
        return self.work.result.pixels // self.pixels * self.block_cycles

    @property
    def intake_cycles(self) -> int:
        """With at least this many cycles for an image, the line buffer takes pixels as fast as they come."""
        return self.work.arrivals * math.ceil(self.work.source.channels / self.word_lanes)

    @property
    def beats_per_pixel(self) -> int:
        return math.ceil(self.work.result.channels / self.lanes)

    @property
    def grid(self) -> Shape:
        """The line buffer's rows, pixels in a row, and words in a pixel."""
        return self.work.map._replace(channels=self.words_per_pixel)

    @cached_property
    def line_buffer_depth(self) -> int:
        words = self.work.buffered_rows * self.work.map.width * self.words_per_pixel
        return 1 << max(words + self.latency - 1, 1).bit_length()

    @property
    def line_latency(self) -> int:
        """From the line buffer's address to the first pixel lane's word."""
        return 1 + self.memories.buffer_latency(self.line_buffer_depth, self.word_lanes * self.work.inputs.bits)

    @cached_property
    def dsp(self) -> Dsp:
        return Dsp(self.work.inputs, self.work.weights, self.memories.family.dsp)

    @cached_property
    def dsp_groups(self) -> list[tuple[tuple[int, int], ...]]:
        """The products that a DSP block could take, fullest blocks first."""
        if self.work.numbers.mac.stages or not self.work.mults:
            return []
        groups = [
            tuple((first + output, source) for output, source in group)
            for first in range(0, self.outputs, CELL_OUTPUTS)
            for group in self.dsp.groups(min(CELL_OUTPUTS, self.outputs - first), self.inputs, self.work.depthwise)
        ]
        return sorted(groups, key=len, reverse=True)

    @cached_property
    def offset_outputs(self) -> range:
        """The output lanes that use `work.offset_logic`: those without a DSP, if they repay the shared sum."""
        first = max((output + 1 for group in self.dsp_groups[: self.dsp_units] for output, _ in group), default=0)
        pays = self.work.offset_logic and (self.outputs - first - 1.4) * (self.inputs - 1.6) > 4
        return range(first if pays and self.inputs > 1 else self.outputs, self.outputs)

    @cached_property
    def units(self) -> list[Unit]:
        on_dsps = self.dsp_groups[: self.dsp_units]
        taken = {product for group in on_dsps for product in group}
        rest = [product for product in np.ndindex(self.outputs, self.inputs) if product not in taken]
        logic = dict.fromkeys(self.offset_outputs, self.work.offset_logic)
        in_logic = [Unit(logic.get(product[0]) or self.work.logic, (product,)) for product in rest]
        return [Unit(self.dsp, group) for group in on_dsps] + in_logic

    @property
    def binary(self) -> bool:
        return self.work.weights == (-1, 1)

    @property
    def idle_lanes(self) -> tuple[int, int]:
        """How many output lanes, and how many of the last input lanes, sometimes have no weight."""
        return 0 if self.work.uniform else self.outputs, -self.work.depth % self.inputs

    @property
    def weight_rom_shape(self) -> tuple[int, int]:
        count = self.outputs * self.inputs
        return self.block_cycles // self.work.replays, count + sum(
            self.idle_lanes
        ) if self.binary else count * self.work.weights.bits

    @property
    def loaded_rom(self) -> LoadedRom | None:
        return None if self.first_spram is None else LoadedRom(*self.weight_rom_shape)

    @cached_property
    def schedule(self) -> Integers:
        """The weights in the order of use: cycles of a block, output lanes, input lanes."""
        work, pass_taps = self.work, self.work.pass_taps(self.outputs)
        spare_outputs, spare_inputs = -work.result.channels % self.outputs, -work.depth % self.inputs
        weights = np.pad(work.numbers.weights, [(0, 0), (0, 0), (0, 0), (0, spare_inputs)])
        weights = np.pad(weights, [(0, spare_outputs), (0, 0), (0, 0), (0, 0)], mode="edge")
        passes = weights.reshape(len(pass_taps), self.outputs, *pass_taps.shape[1:], -1, self.inputs)
        return passes.transpose(0, 2, 3, 4, 1, 5)[pass_taps].reshape(-1, self.outputs, self.inputs).astype(np.int64)

    @property
    def shortfall(self) -> Integers:
        """For each output channel, what its accumulator lacks of the true sum."""
        missing = np.zeros_like(self.schedule)
        for unit in self.units:
            for product in unit.products:
                missing[:, *product] = unit.multiplier.shortfall(self.schedule[:, *product])
        starts = np.cumsum([0, *self.pass_cycles[:-1]]) // self.work.replays
        return np.add.reduceat(missing.sum(axis=2), starts).ravel()[: self.work.result.channels]

    @property
    def passes_per_slot(self) -> int:
        """Finished sums wait in slots, each holding at least one beat for every pixel lane."""
        return max(1, self.lanes // self.outputs)

    @property
    def beats_per_slot(self) -> int:
        return max(1, self.outputs // self.lanes)

    @property
    def slots_per_block(self) -> int:
        return math.ceil(len(self.pass_cycles) / self.passes_per_slot)

    @cached_property
    def array_latency(self) -> int:
        """From operands at the first cell to sums written by the last, at most."""
        skew = self.pixels - 1 + (self.outputs - 1) // CELL_OUTPUTS
        terms = self.inputs * max(4, 2 * self.work.numbers.mac.stages)
        return skew + 1 + DSP_LATENCY + (terms - 1).bit_length() + 1 + bool(self.work.pool)

    @property
    def slot_latency(self) -> int:
        return self.memories.buffer_latency(self.slots, self.work.accumulator.bits) if self.slots > 1 else 1

    @cached_property
    def drain_latency(self) -> int:
        """From reading a slot to having its values in the queue, at most."""
        muxes = select_latency(self.beats_per_slot) + select_latency(self.pixels)
        return 2 + self.memories.registered + muxes + len(self.work.rescaler.digits).bit_length() + 3

    @property
    def latency(self) -> int:
        """From claiming a slot to being able to read it, at most."""
        return self.array_latency + 8 + 2 * self.memories.registered

    @cached_property
    def queue_depth(self) -> int:
        """Room for the beats under way. A stage that seldom gives one needs little, which counts without LUT RAM."""
        round_trip = self.drain_latency + 4
        if self.memories.family.has_lut_ram:
            return 1 << (round_trip - 1).bit_length()
        busy = min(1, 1.5 * self.pixels * self.beats_per_pixel / self.block_cycles)
        return math.ceil(round_trip * busy)

    @cached_property
    def slots(self) -> int:
        """Enough that the array never waits for one."""
        cycles_per_beat = max(1, (self.drain_latency + 4) / self.queue_depth)
        if self.pixels == self.passes_per_slot == 1:
            if min(self.pass_cycles) >= self.latency + 4 + self.beats_per_slot * cycles_per_beat:
                return 1
            if min(self.pass_cycles) == max(self.pass_cycles):
                return 2 + math.ceil((self.latency + 4) / self.pass_cycles[0])
        blocks = 2 + (self.latency + 4) / self.block_cycles
        return math.ceil(blocks * self.slots_per_block)
