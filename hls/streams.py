"""A layer's output as streams. It takes several where one would be too wide for the vendor's tools."""

import math
from dataclasses import dataclass
from itertools import pairwise

from ..core.layers import Shape
from ..core.network import Interval
from .limits import WIDEST_BEAT


@dataclass(frozen=True)
class Stream:
    """Some neighbouring channels of a map, pixel by pixel."""

    name: str
    height: int
    width: int
    channels: range
    values: Interval
    beats_per_pixel: int = 1

    @property
    def shape(self) -> Shape:
        return Shape(self.height, self.width, len(self.channels))

    @property
    def values_per_beat(self) -> int:
        return len(self.channels) // self.beats_per_pixel


def split(whole: range, longest: int) -> list[range]:
    """The fewest runs of about equal length that cover `whole`. A `longest` of 0 counts as 1."""
    count = math.ceil(len(whole) / max(1, longest))
    edges = [whole.start + len(whole) * index // count for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]


def most_channels(values: Interval) -> int:
    """How many such values fit in one beat."""
    return WIDEST_BEAT // values.bits


def fewest_beats(channels: int, values: Interval) -> int:
    """hls4ml needs all beats of a pixel to be equally full."""
    return next(beats for beats in divisors(channels) if channels // beats <= most_channels(values))


def divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]
