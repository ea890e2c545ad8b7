"""The order in which one run of a kernel reads a map: tap after tap, and within each tap word after word."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....core.layers import Add
from ....core.network import Integers
from .array import Array
from .maps import StoredMap
from .routines import Routine

IDLE = -1
"""The operand of a multiplier that has no weight in a step."""


class Tap(NamedTuple):
    """Where a run of words begins. The row and column count from the window's corner, and the plane from the pass's."""

    row: int
    column: int
    plane: int = 0
    source: int = 0
    """Which of the routine's inputs it reads."""


@dataclass(frozen=True, eq=False)
class Walk:
    taps: tuple[Tap, ...]
    word_stride: int
    """The distance in memory between the words of one tap."""
    operands: Integers
    """By tap, step and SIMD lane, the place of the weight in the flattened kernel, or `IDLE`."""

    @property
    def steps_per_tap(self) -> int:
        return self.operands.shape[1]

    @property
    def steps(self) -> int:
        return len(self.taps) * self.steps_per_tap

    @cached_property
    def planes(self) -> int:
        """How many planes its taps begin in."""
        return 1 + max(tap.plane for tap in self.taps)

    def lasting(self, steps: int) -> Walk:
        """This walk, with idle taps behind it if it has fewer steps."""
        extra = max(0, math.ceil(steps / self.steps_per_tap) - len(self.taps))
        operands = np.pad(self.operands, [(0, extra), (0, 0), (0, 0)], constant_values=IDLE)
        return replace(self, taps=self.taps + self.taps[:1] * extra, operands=operands)


def depthwise_walk(routine: Routine, covered: NDArray[np.bool_]) -> Walk:
    """One step for each of the `covered` places in the window."""
    places = np.argwhere(covered).tolist()
    taps = [Tap(0, 0, source=column) if isinstance(routine.layer, Add) else Tap(row, column) for row, column in places]
    return Walk(tuple(taps), 0, np.flatnonzero(covered).reshape(-1, 1, 1))


def channel_walk(array: Array, stored: StoredMap, covered: NDArray[np.bool_], channels: range, by_plane: bool) -> Walk:
    """At each place, the words that hold these channels. With `by_plane`, each word is a tap of its own."""
    first_plane = channels.start // stored.per_word
    in_steps = _channels_in_steps(array, stored, range(first_plane, math.ceil(channels.stop / stored.per_word)))
    is_used = (in_steps >= channels.start) & (in_steps < channels.stop)
    places = np.flatnonzero(covered).reshape(-1, 1, 1, 1)
    operands = np.where(is_used, places * stored.shape.channels + in_steps, IDLE)
    planes = len(in_steps) if by_plane else 1
    taps = tuple(Tap(row, column, plane) for row, column in np.argwhere(covered).tolist() for plane in range(planes))
    return Walk(taps, stored.shape.pixels, _without_idle_end(operands.reshape(len(taps), -1, array.simd)))


def whole_map_walk(routine: Routine, array: Array, stored: StoredMap) -> Walk:
    """A single tap, through the words as they lie. It suits a routine that `has_one_window`, however large that is."""
    if routine.depthwise:
        return Walk((Tap(0, 0),), 1, np.arange(routine.window_pixels).reshape(1, -1, 1))
    in_steps = _channels_in_steps(array, stored, range(stored.planes))[:, None]
    pixels = np.arange(stored.shape.pixels).reshape(-1, 1, 1)
    operands = np.where(in_steps == IDLE, IDLE, pixels * stored.shape.channels + in_steps)
    return Walk((Tap(0, 0),), 1, _without_idle_end(operands.reshape(1, -1, array.simd)))


def unfolded_walk(routine: Routine, array: Array, stored: StoredMap, covered: NDArray[np.bool_]) -> Walk:
    """Each word has a pixel with its neighbours to the left, so a row is covered from its right end."""
    depth = routine.source.channels
    pixels_per_word = stored.shape.channels // depth
    lanes = _channels_in_steps(array, stored, range(1))[0]
    taps = []
    operands = []
    for row, in_row in enumerate(covered):
        columns = np.flatnonzero(in_row)
        while len(columns):
            last = int(columns[-1])
            lane_columns = last + 1 - pixels_per_word + lanes // depth
            is_used = (lanes != IDLE) & np.isin(lane_columns, columns)
            taps.append(Tap(row, last))
            operands.append(np.where(is_used, (row * len(in_row) + lane_columns) * depth + lanes % depth, IDLE))
            columns = columns[columns <= last - pixels_per_word]
    return Walk(tuple(taps), 0, _without_idle_end(np.array(operands)))


def _channels_in_steps(array: Array, stored: StoredMap, planes: range) -> Integers:
    """By plane, step and SIMD lane, the channel that a multiplier sees, or `IDLE`."""
    lanes = np.arange(array.steps_per_word * array.simd).reshape(-1, array.simd)
    channels = np.array(planes).reshape(-1, 1, 1) * stored.per_word + lanes
    return np.where((lanes < stored.per_word) & (channels < stored.shape.channels), channels, IDLE)


def _without_idle_end(operands: Integers) -> Integers:
    last_busy_step = np.flatnonzero((operands != IDLE).any(axis=(0, 2)))[-1]
    return operands[:, : last_busy_step + 1]
