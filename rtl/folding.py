"""How a convolution or dense layer is folded onto a MAC array: its schedule, sizes and cycles. No hardware here."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.costs import layer_mults
from ..core.graph import Conv, MaxPool, Shape, Weighted
from ..core.network import Integers, Interval, Network
from .dsps import DSP_LATENCY, Dsp, dsp_kind
from .loaded import LoadedRom
from .logic import select_latency
from .multipliers import Logarithmic, Multiplier, Radix4
from .storage import Memories

CELL_OUTPUTS = 4
"""An activation reaches this many multipliers at once, and the next cell a cycle later."""


class Workload:
    """A layer as the array sees it. A dense layer is a 1x1 convolution over one very deep pixel."""

    def __init__(self, network: Network, layer: Weighted) -> None:
        graph = network.graph
        self.layer, self.name, self.numbers = layer, layer.name, network.parameters[layer.name]
        self.source, self.result = graph.source_shape(layer), graph.shapes[layer.name]
        self.inputs, self.outputs = network.ranges[layer.inputs[0]], network.ranges[layer.name]
        self.weights = Interval.of_width(self.numbers.weight_bits, signed=True)
        self.mults = layer_mults(graph, layer)
        self.taps: NDArray[np.bool_] = graph.taps(layer)
        self.pixels_per_tap = 1
        if not isinstance(layer, Conv):
            self.taps, self.pixels_per_tap = self.taps[:, :1, :1], self.source.pixels
        self.sum_bounds = tuple(bound - self.numbers.bias for bound in network.sum_bounds(layer))
        self.is_last = layer.name == graph.output
        # Behind a pool, pixels come only during the last row of each window, and so that much faster.
        pool = next((each for each in graph.layers if isinstance(each, MaxPool) and each.name in layer.inputs), None)
        self.arrivals = math.ceil(graph.source_shape(pool).pixels / pool.size[1]) if pool else self.source.pixels
        self._pass_taps: dict[int, NDArray[np.bool_]] = {}

        self.logic: Multiplier = Radix4(self.inputs, self.weights)
        if self.numbers.mac.stages:
            self.logic = Logarithmic(self.inputs, self.weights, self.numbers.mac)

    def pass_taps(self, outputs: int) -> NDArray[np.bool_]:
        """For each pass over `outputs` neighbouring channels, the taps that any of them has."""
        if outputs not in self._pass_taps:
            self._pass_taps[outputs] = np.logical_or.reduceat(self.taps, np.arange(0, len(self.taps), outputs))
        return self._pass_taps[outputs]

    @cached_property
    def accumulator(self) -> Interval:
        """Without the bias, and whichever share of the multipliers falls short."""
        weights = self.numbers.weights.astype(np.int64).reshape(len(self.taps), -1)
        shortfall = self.logic.shortfall(weights).sum(axis=1)
        return Interval(int((self.sum_bounds[0] - shortfall).min()), int(self.sum_bounds[1].max()))

    @cached_property
    def rescaler(self) -> Radix4:
        return Radix4(self.accumulator, Interval(0, max(1, int(self.numbers.multiplier.max()))))


class Unit(NamedTuple):
    """One multiplier or DSP block in each pixel lane."""

    multiplier: Multiplier
    products: tuple[tuple[int, int], ...]
    """Each as (output lane, input lane)."""


@dataclass(frozen=True)
class Fold:
    """Each cycle multiplies `inputs` channels of one tap for `outputs` kernels at `pixels` neighbouring pixels."""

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
    def words_per_pixel(self) -> int:
        """The line buffer's words, of `inputs` channels each."""
        return self.work.pixels_per_tap * math.ceil(self.work.source.channels / self.inputs)

    @cached_property
    def pass_cycles(self) -> list[int]:
        return (self.work.pass_taps(self.outputs).sum(axis=(1, 2)) * self.words_per_pixel).tolist()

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
        return self.work.arrivals * math.ceil(self.work.source.channels / self.inputs)

    @property
    def beats_per_pixel(self) -> int:
        return math.ceil(self.work.result.channels / self.lanes)

    @property
    def grid(self) -> Shape:
        """The line buffer's rows, pixels in a row, and words in a pixel."""
        return self.work.result._replace(channels=self.words_per_pixel)

    @property
    def line_buffer_depth(self) -> int:
        """A window's rows, and enough ahead of them that neither this stage nor the last one ever waits."""
        rows = min(self.work.taps.shape[1] + 3, 2 * self.grid.height)
        return 1 << max(rows * self.grid.width * self.grid.channels + self.latency - 1, 1).bit_length()

    @cached_property
    def dsp(self) -> Dsp:
        return dsp_kind(self.memories.family)(self.work.inputs, self.work.weights)

    @cached_property
    def dsp_groups(self) -> list[tuple[tuple[int, int], ...]]:
        """The products that a DSP block could take, fullest blocks first."""
        if self.work.numbers.mac.stages:
            return []
        groups = [
            tuple((first + output, source) for output, source in group)
            for first in range(0, self.outputs, CELL_OUTPUTS)
            for group in self.dsp.groups(min(CELL_OUTPUTS, self.outputs - first), self.inputs)
        ]
        return sorted(groups, key=len, reverse=True)

    @cached_property
    def units(self) -> list[Unit]:
        on_dsps = self.dsp_groups[: self.dsp_units]
        taken = {product for group in on_dsps for product in group}
        rest = [product for product in np.ndindex(self.outputs, self.inputs) if product not in taken]
        return [Unit(self.dsp, group) for group in on_dsps] + [Unit(self.work.logic, (product,)) for product in rest]

    @property
    def weight_rom_shape(self) -> tuple[int, int]:
        return self.block_cycles, self.outputs * self.inputs * self.work.numbers.weight_bits

    @property
    def loaded_rom(self) -> LoadedRom | None:
        return None if self.first_spram is None else LoadedRom(*self.weight_rom_shape)

    @cached_property
    def schedule(self) -> Integers:
        """The weights in the order of use: cycles of a block, output lanes, input lanes."""
        work, pass_taps = self.work, self.work.pass_taps(self.outputs)
        spare_outputs, spare_inputs = -work.result.channels % self.outputs, -work.source.channels % self.inputs
        weights = np.pad(work.numbers.weights, [(0, spare_outputs), (0, 0), (0, 0), (0, spare_inputs)])
        passes = weights.reshape(len(pass_taps), self.outputs, *pass_taps.shape[1:], -1, self.inputs)
        return passes.transpose(0, 2, 3, 4, 1, 5)[pass_taps].reshape(-1, self.outputs, self.inputs).astype(np.int64)

    @property
    def shortfall(self) -> Integers:
        """For each output channel, what its accumulator lacks of the true sum."""
        missing = np.zeros_like(self.schedule)
        for unit in self.units:
            for product in unit.products:
                missing[:, *product] = unit.multiplier.shortfall(self.schedule[:, *product])
        starts = np.cumsum([0, *self.pass_cycles[:-1]])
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

    @property
    def array_latency(self) -> int:
        """From operands at the first cell to sums written by the last, at most."""
        skew = self.pixels - 1 + (self.outputs - 1) // CELL_OUTPUTS
        terms = self.inputs * max(4, 2 * self.work.numbers.mac.stages)
        return skew + 1 + DSP_LATENCY + (terms - 1).bit_length() + 1

    @property
    def drain_latency(self) -> int:
        """From reading a slot to having its values in the queue, at most."""
        muxes = select_latency(self.beats_per_slot) + select_latency(self.pixels)
        return 2 + muxes + len(self.work.rescaler.digits).bit_length() + 3

    @property
    def latency(self) -> int:
        """From claiming a slot to being able to read it, at most."""
        return self.array_latency + 8

    @property
    def queue_depth(self) -> int:
        """Room for the beats under way. A stage that seldom gives one needs little, which counts without LUT RAM."""
        round_trip = self.drain_latency + 4
        if self.memories.family.has_lut_ram:
            return 1 << (round_trip - 1).bit_length()
        busy = min(1, 1.5 * self.pixels * self.beats_per_pixel / self.block_cycles)
        return math.ceil(round_trip * busy)

    @property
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
