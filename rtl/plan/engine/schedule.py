"""An engine's passes, and their cycles. Its sequencer works through these nested loops, one operation each cycle:

    take the input
    for each pass: `pe` neighbouring output channels of one routine
      fetch its header, its requantiser's numbers and, if they differ from the last pass's, its taps
      for each output pixel
        for each position in a max-pool's window (only one without such a pool)
          for each tap
            for each step: `simd` input channels
      after a routine's last pass, pause until its results are written

A pass's first run fetches each step's weights just ahead of it, into a cache that the later runs read. The memory
has one port, so writing a pixel's result stops the sequencer for a cycle. Nothing else ever does, unless a stream
stalls: that is why the cycles can be counted here.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....core.graph import INPUT
from ....core.layers import AveragePool
from ....core.network import Integers
from ..spram import FLASH_WORD_CYCLES
from .array import Array
from .maps import Intake, StoredMap, place_maps
from .routines import Routine
from .walks import Walk, channel_walk, depthwise_walk, unfolded_walk, whole_map_walk

HEADER_WORDS = 2
ADDRESS_LATENCY = 3
"""The cycles from an operation to its request at the memory."""
_FEWEST_STEPS = 2  # The max-pool and the outer loops take this long to follow a run.
_MOST_TAPS_OF_ONE_WINDOW = 256  # This many fill one block RAM's depth.
_MOST_DRAIN_CYCLES = 24  # Beside the array's and the channels': the cache, the sums, the requantiser, a table, a queue.

PadWord = tuple[int, ...]
"""The codes that stand in for a word outside the map."""


@dataclass(frozen=True, eq=False)
class Pass:
    routine: Routine
    channels: range
    walk: Walk
    first_plane: int
    pads: tuple[PadWord, ...]
    """A word for each plane that its taps name."""
    loads_taps: bool

    @property
    def holds_weights(self) -> bool:
        """Whether the first step's weights serve for all."""
        return isinstance(self.routine.layer, AveragePool) and self.walk.steps == self.routine.window_pixels

    @property
    def loaded_steps(self) -> int:
        return 1 if self.holds_weights else self.walk.steps

    @property
    def cached_steps(self) -> int:
        """Weights that run only once just pass through the cache."""
        return self.loaded_steps if self.routine.runs > 1 else 1

    @property
    def pauses(self) -> bool:
        """The scores' queue holds one pass's, so it empties after each."""
        return self.routine.gives_scores or self.channels.stop == self.routine.result.channels


@dataclass(frozen=True, eq=False)
class Schedule:
    array: Array
    intake: Intake
    memory_latency: int
    """The cycles from a request at the memory to its word."""

    # The maps

    @cached_property
    def maps(self) -> dict[str, StoredMap]:
        results = {routine.name: StoredMap(routine.result, self.array.pe) for routine in self.array.routines}
        return {INPUT: self.intake.stored} | results

    @cached_property
    def places(self) -> dict[str, int]:
        return place_maps(self.array.routines, self.maps)

    @cached_property
    def map_words(self) -> int:
        return max(self.places[name] + stored.words for name, stored in self.maps.items())

    def is_unfolded(self, routine: Routine) -> bool:
        return self.intake.unfolds and INPUT in routine.inputs

    # The passes

    @cached_property
    def passes(self) -> list[Pass]:
        return [each for routine in self.array.routines for each in self.passes_of(routine)]

    def passes_of(self, routine: Routine) -> Iterator[Pass]:
        pe = self.array.pe
        stored = self.maps[routine.inputs[0]]
        pad_words = self._pad_words(routine)
        pads_differ = len(set(pad_words)) > 1
        walks: dict[tuple[bytes, range], Walk] = {}
        table = None
        for first in range(0, routine.result.channels, pe):
            channels = range(first, min(first + pe, routine.result.channels))
            read = _channels_read(routine, channels)
            covered = routine.taps[first : channels.stop].any(axis=0)
            key = covered.tobytes(), range(0) if routine.depthwise else read
            if key not in walks:
                walks[key] = self._walk(routine, covered, read, pads_differ)
            walk = walks[key]
            first_plane = read.start // stored.per_word
            pads = pad_words[first_plane : first_plane + walk.planes]
            yield Pass(routine, channels, walk, first_plane, pads, loads_taps=table != (walk.taps, pads))
            table = walk.taps, pads

    def _walk(self, routine: Routine, covered: NDArray[np.bool_], read: range, by_plane: bool) -> Walk:
        array = self.array
        stored = self.maps[routine.inputs[0]]
        if routine.has_one_window:
            walk = whole_map_walk(routine, array, stored)
            if routine.depthwise or not 1 < stored.shape.pixels <= _MOST_TAPS_OF_ONE_WINDOW:
                return walk
            # Pixel by pixel, the steps behind the last channel can be left out.
            return min(walk, channel_walk(array, stored, covered, read, by_plane), key=lambda each: each.steps)
        if routine.depthwise:
            walk = depthwise_walk(routine, covered)
        elif self.is_unfolded(routine):
            walk = unfolded_walk(routine, array, stored, covered)
        else:
            walk = channel_walk(array, stored, covered, read, by_plane)
        # The drain takes a cycle for each PE, so no pixel may take fewer.
        return walk.lasting(max(_FEWEST_STEPS, math.ceil(array.pe / len(routine.positions))))

    def _pad_words(self, routine: Routine) -> tuple[PadWord, ...]:
        """One for each plane of the routine's input."""
        stored = self.maps[routine.inputs[0]]
        pad = routine.numbers.pad if routine.numbers.pad is not None else np.zeros(1, np.int64)
        codes: Integers = pad - routine.input_ranges[0].low if any(routine.padding) else np.zeros(1, np.int64)
        # Repeating the channels suits an unfolded word, and makes all planes alike if the channels are.
        return tuple(map(tuple, np.resize(codes, (stored.planes, self.array.pe)).tolist()))

    # The cycles

    @property
    def fetch_latency(self) -> int:
        """The cycles from fetching a word to being able to use it."""
        return ADDRESS_LATENCY + self.memory_latency + 1

    @property
    def number_words(self) -> int:
        """A word for each PE. Fetching them lasts until the header has arrived, and their count is a power of two."""
        return 1 << (max(self.array.pe, self.fetch_latency) - 1).bit_length()

    def tap_words(self, each: Pass) -> int:
        """Fetching the taps lasts until the first has arrived."""
        return max(len(each.routine.positions) * len(each.walk.taps), self.fetch_latency) if each.loads_taps else 0

    def words(self, each: Pass) -> int:
        """The length of the pass's part of the program."""
        weights = each.loaded_steps * self.array.fetches_per_step(each.routine)
        return HEADER_WORDS + self.number_words + self.tap_words(each) + weights

    @property
    def pause_cycles(self) -> int:
        """The most cycles from a pixel's last step until its word is written, and any scores have left."""
        return self.fetch_latency + self.array.latency + self.array.pe + _MOST_DRAIN_CYCLES

    @property
    def settling_cycles(self) -> int:
        """A streamed word passes through the same register as the results, so its first part waits this much longer."""
        return max(1, self.pause_cycles - FLASH_WORD_CYCLES)

    def cycles(self, each: Pass) -> int:
        routine = each.routine
        walk = each.walk
        # A step that reads no new word shares its cycle with the last fetch of its weights.
        reads = len(walk.taps) * math.ceil(walk.steps_per_tap / self.array.steps_per_word)
        shared = 0 if routine.depthwise else walk.steps - reads
        writes = routine.result.pixels
        behind = 1 + each.pauses * self.pause_cycles  # The sequencer takes a cycle to go on.
        return self.words(each) - shared + routine.runs * walk.steps + writes + behind

    def cycles_with_input(self) -> int:
        """The cycles that depend on how the input is stored."""
        first = next(routine for routine in self.array.routines if INPUT in routine.inputs)
        return self.intake.cycles + sum(map(self.cycles, self.passes_of(first)))

    @cached_property
    def program_words(self) -> int:
        return sum(map(self.words, self.passes))

    @cached_property
    def tap_depth(self) -> int:
        return max(map(self.tap_words, self.passes))

    @cached_property
    def cache_depth(self) -> int:
        steps = max(each.cached_steps for each in self.passes)
        return 1 << max(steps - 1, 1).bit_length()


def _channels_read(routine: Routine, channels: range) -> range:
    """The input channels of the groups that these output channels are in."""
    if routine.depthwise:
        return channels
    outputs_per_group = routine.result.channels // routine.groups
    inputs_per_group = routine.source.channels // routine.groups
    first_group = channels.start // outputs_per_group
    return range(first_group * inputs_per_group, math.ceil(channels.stop / outputs_per_group) * inputs_per_group)
