"""What the planner decides, as far as the ports, the benches and the boards must know it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.costs import costs
from ...core.graph import INPUT
from ...core.layers import Shape
from ...core.network import Interval, Network
from ...targets.boards import Board
from ...targets.resources import Resources
from .memories import Memories

LONGEST_TEST_PATTERN = 251
"""On a board, an engine's test image repeats after this many beats. Few rows have a length that divides a prime."""
_MOST_INPUT_LANES = 4  # This is the deepest pixel of a picture.


def input_lanes(shape: Shape) -> int:
    """An input beat is a whole pixel, or one value where a pixel is deeper than a picture's."""
    return shape.channels if shape.channels <= _MOST_INPUT_LANES else 1


def input_value_bytes(network: Network) -> int:
    """The bytes that one input value takes at a core's port and on a link: 1, or 2 with the low one first."""
    return math.ceil(network.ranges[INPUT].bits / 8)


def score_range(network: Network) -> Interval:
    """It holds every score that any input can give, and is signed."""
    *_, last = network.graph.weighted()
    numbers = network.parameters[last.name]
    low, high = (numbers.requantise(sums, network.ranges[last.name]) for sums in network.sum_bounds(last))
    return Interval(min(int(low.min()), -1), int(high.max()))


class LayerWork(NamedTuple):
    multipliers: int
    cycles: int


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    """A `PipelinePlan` or an `EnginePlan`."""

    network: Network
    board: Board
    clock_mhz: float

    architecture: ClassVar[str]
    takes_turns: ClassVar[bool]
    """Whether the core takes no input while it works on a sample."""

    @cached_property
    @abstractmethod
    def lanes(self) -> dict[str, int]:
        """The values in a beat of the input, and of each layer's output."""

    @cached_property
    @abstractmethod
    def streamed(self) -> list[str]:
        """The layers whose output a bench can watch: all but those that are fused with the next."""

    @cached_property
    @abstractmethod
    def memories(self) -> Memories: ...

    @cached_property
    @abstractmethod
    def resources(self) -> Resources: ...

    @cached_property
    @abstractmethod
    def layer_resources(self) -> dict[str, Resources]:
        """Only for layers that have hardware of their own."""

    @cached_property
    @abstractmethod
    def layer_work(self) -> dict[str, LayerWork]: ...

    @cached_property
    @abstractmethod
    def multipliers(self) -> int:
        """The multipliers of the convolutions and dense layers."""

    @cached_property
    @abstractmethod
    def cycles_per_image(self) -> int:
        """The cycles between one image's scores and the next one's, when no stream stalls."""

    @cached_property
    @abstractmethod
    def load_words(self) -> int:
        """The words that must be written through the load port before the first image."""

    @cached_property
    @abstractmethod
    def streamed_words(self) -> int:
        """The words of weights that the chip cannot hold, and so takes anew for every image."""

    @cached_property
    @abstractmethod
    def reset_hold(self) -> int:
        """The cycles that a reset is stretched to, in which every pipeline runs empty."""

    @cached_property
    @abstractmethod
    def reset_cycles(self) -> int:
        """The cycles that the ports wait after a reset."""

    @cached_property
    @abstractmethod
    def longest_wait(self) -> int:
        """No image takes longer than this to pass through an empty core. It is generous, and sets time limits."""

    @abstractmethod
    def load_image(self) -> NDArray[np.uint16]:
        """The `load_words`, and then the `streamed_words`."""

    def beats(self, name: str) -> int:
        """The beats for one image, in the input's stream or a layer's."""
        shape = self.network.graph.shapes[name]
        return shape.pixels * math.ceil(shape.channels / self.lanes[name])

    @property
    def products(self) -> int:
        """The multiplications by learnt weights for one image."""
        return costs(self.network.graph).mults

    @property
    def efficiency(self) -> float:
        """The share of multiplier cycles that make a product which the network needs."""
        return self.products / (self.multipliers * self.cycles_per_image)

    @property
    def images_per_s(self) -> float:
        return self.clock_mhz * 1e6 / self.cycles_per_image
