"""Where the maps lie in an engine's memory, and how the input gets there.

A word holds neighbouring channels of one pixel, each as its value less the lowest of its range. A plane is one such
word for each pixel, row after row, and a map is its planes one after another.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....core.graph import INPUT
from ....core.layers import Conv, Dense, Shape
from ..core_plan import input_lanes
from .routines import Routine


class StoredMap(NamedTuple):
    shape: Shape
    per_word: int
    """The channels in one word."""

    @property
    def planes(self) -> int:
        return math.ceil(self.shape.channels / self.per_word)

    @property
    def words(self) -> int:
        return self.planes * self.shape.pixels


@dataclass(frozen=True, kw_only=True)
class Intake:
    """The input's beats shift through a word, one each cycle, with padding before and after each line of them."""

    stored: StoredMap
    lanes: int
    lines: int
    before: int = 0
    taken: int
    after: int = 0
    beats_per_word: int = 1
    unfolds: bool = False
    """Whether a word is written after every beat, and not only once all of its beats are new.

    Each word then holds a pixel with its neighbours to the left, so a kernel over few channels fills the SIMD lanes.
    """

    @property
    def cycles(self) -> int:
        """The sequencer takes one more to go on."""
        return self.lines * (self.before + self.taken + self.after) + 1


def intakes(routines: Sequence[Routine], pe: int) -> list[Intake]:
    """The ways in which the input can be stored."""
    reader, *others = (routine for routine in routines if INPUT in routine.inputs)
    shape = reader.source
    lanes = input_lanes(shape)
    if not others and isinstance(reader.layer, Dense):
        return [_packed(Shape(1, 1, shape.size), lanes, pe)]
    if lanes < shape.channels:
        return [_packed(shape, lanes, pe)]
    ways = [Intake(stored=StoredMap(shape, pe), lanes=lanes, lines=1, taken=shape.pixels)]
    if not others and isinstance(reader.layer, Conv) and reader.groups == 1 and not reader.depthwise:
        _, left, _, right = reader.padding
        ways += [
            Intake(
                stored=StoredMap(Shape(shape.height, left + shape.width + right, pixels * lanes), pe),
                lanes=lanes,
                lines=shape.height,
                before=left,
                taken=shape.width,
                after=right,
                beats_per_word=pixels,
                unfolds=True,
            )
            for pixels in range(2, min(pe // lanes, reader.taps.shape[2]) + 1)
        ]
    return ways


def _packed(shape: Shape, lanes: int, pe: int) -> Intake:
    """A pixel of this shape takes several beats, and fills whole words."""
    beats_per_word = pe // lanes
    beats = shape.channels // lanes
    return Intake(
        stored=StoredMap(shape, beats_per_word * lanes),
        lanes=lanes,
        lines=shape.pixels,
        taken=beats,
        after=-beats % beats_per_word,
        beats_per_word=beats_per_word,
    )


def place_maps(routines: Sequence[Routine], maps: Mapping[str, StoredMap]) -> dict[str, int]:
    """Each map's first word. Maps that are never needed at once share their place; the largest choose first."""
    written = {INPUT: -1} | {routine.name: turn for turn, routine in enumerate(routines)}
    last_read = written | {name: turn for turn, routine in enumerate(routines) for name in routine.inputs}
    places: dict[str, int] = {}
    for name in sorted(maps, key=lambda each: -maps[each].words):
        start = 0
        for other in sorted(places, key=places.__getitem__):
            at_once = written[name] <= last_read[other] and written[other] <= last_read[name]
            if at_once and places[other] < start + maps[name].words:
                start = max(start, places[other] + maps[other].words)
        places[name] = start
    return places
