"""The kinds of pipeline stage that a layer can become, each with its sizes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.layers import Kernel, Shape
from ...core.network import Integers, Interval
from ...targets.cells import Bits
from .folding import CREDIT_LATENCY, Fold
from .memories import Memories, to_bits

LONGEST_SHIFT_REGISTER = 4
"""A pool delays its values in registers for up to this many beats, and in a RAM for more."""


@dataclass(frozen=True)
class WidthConversion:
    """From one number of channels in a beat to another, by way of a group that whole beats of both fill."""

    channels: int
    lanes_in: int
    lanes_out: int
    buffered: bool = False
    """Whether groups can wait between the gathering and the scattering. Then the side with more beats sets the pace."""

    def within(self, cycles_per_pixel: float) -> WidthConversion:
        """This conversion, with the buffer if it would be too slow without."""
        return replace(self, buffered=self.unbuffered_cycles > max(cycles_per_pixel, self.beats_in, self.beats_out))

    @property
    def unbuffered_cycles(self) -> int:
        """The cycles for a pixel. Each group is gathered while the one before is scattered; the last may be short."""
        groups = math.ceil(self.beats_in / self.gathered)
        if groups == 1:
            return max(self.beats_in, self.beats_out)
        last_in = self.beats_in - (groups - 1) * self.gathered
        last_out = self.beats_out - (groups - 1) * self.scattered
        between_full_groups = (groups - 2) * max(self.gathered, self.scattered)
        return between_full_groups + max(last_in, self.scattered) + max(self.gathered, last_out)

    @property
    def beats_in(self) -> int:
        """The input beats for one pixel."""
        return math.ceil(self.channels / self.lanes_in)

    @property
    def beats_out(self) -> int:
        """The output beats for one pixel."""
        return math.ceil(self.channels / self.lanes_out)

    @property
    def gathered(self) -> int:
        """The input beats in a group."""
        return min(math.lcm(self.lanes_in, self.lanes_out) // self.lanes_in, self.beats_in)

    @property
    def scattered(self) -> int:
        """The output beats in a group."""
        return min(math.lcm(self.lanes_in, self.lanes_out) // self.lanes_out, self.beats_out)


@dataclass(frozen=True)
class Branch:
    """One input of an add."""

    values: Interval
    conversion: WidthConversion
    fifo_depth: int
    """The words that can wait here for the other input's."""


@dataclass(frozen=True)
class ArrayStage:
    """A layer on a MAC array."""

    fold: Fold
    lanes_in: int
    branches: tuple[Branch, ...] = ()
    """An add's two inputs, which are joined into one stream ahead of the array."""
    cycles_per_image: float = math.inf
    """The whole core's pace, which the width converter must keep."""

    @property
    def conversion(self) -> WidthConversion:
        """From the input stream's beats to the line buffer's words."""
        work = self.fold.work
        conversion = WidthConversion(work.source.channels, self.lanes_in, self.fold.word_lanes)
        return conversion.within(self.cycles_per_image / work.arrivals)


@dataclass(frozen=True)
class Sweep:
    """A maximum or a sum along an axis that has `extent` runs of `run` beats. Every `window` runs give one."""

    run: int
    window: int
    extent: int

    @property
    def ram_depth(self) -> int:
        """A long run waits in a RAM. Its other beats are in the result's register, and in two behind the RAM."""
        return self.run - 3


def running_sum(fold: Fold) -> Sweep | None:
    """What a global average does to its words ahead of the line buffer."""
    work = fold.work
    return Sweep(fold.words_per_pixel, work.summed_pixels, work.source.pixels) if work.summed_pixels > 1 else None


@dataclass(frozen=True)
class PoolStage:
    """A max-pool whose windows tile the map."""

    source: Shape
    size: Kernel
    values: Interval
    lanes: int
    memories: Memories

    @property
    def sweeps(self) -> list[Sweep]:
        """First along each row, where a run is a pixel; then down the columns, where a run is a pooled row."""
        height, width = self.size
        beats_per_pixel = math.ceil(self.source.channels / self.lanes)
        across = Sweep(run=beats_per_pixel, window=width, extent=self.source.width)
        down = Sweep(run=beats_per_pixel * (self.source.width // width), window=height, extent=self.source.height)
        return [sweep for sweep in (across, down) if sweep.window > 1]


@dataclass(frozen=True, eq=False)
class TableStage:
    """An activation function as a ROM, with a copy for each lane."""

    entries: Integers
    input_range: Interval
    output_range: Interval
    lanes: int
    memories: Memories

    @property
    def contents(self) -> Bits:
        """The ROM is addressed by the input's bits, so negative inputs come last."""
        return to_bits(np.roll(self.entries, self.input_range.low), self.output_range.bits)

    @property
    def latency(self) -> int:
        return self.memories.rom_latency(len(self.entries), self.output_range.bits)

    @property
    def queue_depth(self) -> int:
        return self.latency + CREDIT_LATENCY


@dataclass(frozen=True)
class FusedPool:
    """A max-pool that the array ahead of it has already taken. It is only wires."""


Stage = ArrayStage | PoolStage | TableStage | FusedPool
