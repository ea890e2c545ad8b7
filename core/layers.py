"""The kinds of layer, without their numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput

Kernel = tuple[int, int]
"""A height and a width."""
Padding = tuple[int, int, int, int]
"""Top, left, bottom and right."""
NO_PADDING = (0, 0, 0, 0)
FUNCTIONS = {"clip": 2, "leaky_relu": 1, "sigmoid": 0, "tanh": 0}
"""The functions that a `Lookup` can be, and how many constants each takes."""


class Shape(NamedTuple):
    """Values are always ordered by row, then column, then channel."""

    height: int
    width: int
    channels: int

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.pixels * self.channels

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


class Window(NamedTuple):
    """What one output pixel sees of the padded input, and how far on the next one looks."""

    size: Kernel
    stride: Kernel = (1, 1)
    padding: Padding = NO_PADDING

    def padded(self, source: Shape) -> Shape:
        top, left, bottom, right = self.padding
        return Shape(top + source.height + bottom, left + source.width + right, source.channels)

    def slide(self, source: Shape, channels: int) -> Shape:
        """Rows and columns that do not fill a window are dropped."""
        height, width = ((self.padded(source)[axis] - self.size[axis]) // self.stride[axis] + 1 for axis in (0, 1))
        return Shape(height, width, channels)

    @property
    def usable(self) -> bool:
        """Every window must touch the map."""
        fits = all(0 <= pad < side for pad, side in zip(self.padding, self.size * 2, strict=True))
        return fits and min(*self.size, *self.stride) >= 1


@dataclass(frozen=True)
class _Layer:
    name: str
    inputs: tuple[str, ...]

    arity: ClassVar[int] = 1

    def window(self, source: Shape) -> Window:
        return Window((1, 1))

    def output_shape(self, source: Shape) -> Shape:
        return self.window(source).slide(source, source.channels)

    def taps(self, source: Shape) -> NDArray[np.bool_]:
        """For each output channel, the places in the window that its kernel covers."""
        return np.broadcast_to(True, (self.output_shape(source).channels, *self.window(source).size))


@dataclass(frozen=True)
class Conv(_Layer):
    """Each output channel has its own kernel shape, centred in a window that covers them all."""

    kernels: tuple[Kernel, ...]
    relu: bool = True
    stride: Kernel = (1, 1)
    padding: Padding | None = None
    """By default it is half of the window on each side."""
    depthwise: bool = False
    """Each kernel then sees only the input channel of its own number."""
    dilation: Kernel = (1, 1)
    """The distance between a kernel's taps. The window spans the holes too, and the weights there are 0."""
    groups: int = 1
    """Inputs and outputs are cut into this many equal runs, and each run of outputs sees only its own of inputs."""

    def __post_init__(self) -> None:
        if min(*self.dilation, self.groups) < 1 or (self.depthwise and self.groups > 1):
            raise BadInput(f"{self.name}: dilation and groups must be at least 1, and a depthwise layer has no groups")
        parities = {(height % 2, width % 2) for height, width in self.kernels}
        if len(parities) != 1 or min(map(min, self.kernels)) < 1 or (self.padding is None and parities != {(1, 1)}):
            raise BadInput(f"{self.name}: a convolution needs at least one kernel, each with odd sides or one centre")

    def window(self, source: Shape) -> Window:
        sides = map(max, zip(*self.kernels, strict=True))
        height, width = ((side - 1) * step + 1 for side, step in zip(sides, self.dilation, strict=True))
        return Window((height, width), self.stride, self.padding or (height // 2, width // 2, height // 2, width // 2))

    def output_shape(self, source: Shape) -> Shape:
        if self.depthwise and len(self.kernels) != source.channels:
            raise BadInput(f"{self.name}: a depthwise convolution needs one kernel for each input channel")
        if source.channels % self.groups or len(self.kernels) % self.groups:
            raise BadInput(f"{self.name}: its {self.groups} groups must divide both its inputs and its outputs")
        return self.window(source).slide(source, len(self.kernels))

    def taps(self, source: Shape) -> NDArray[np.bool_]:
        height, width = self.window(source).size
        spans = (np.array(self.kernels) - 1) * self.dilation + 1
        rows = (abs(2 * np.arange(height) + 1 - height) < spans[:, :1]) & (np.arange(height) % self.dilation[0] == 0)
        columns = (abs(2 * np.arange(width) + 1 - width) < spans[:, 1:]) & (np.arange(width) % self.dilation[1] == 0)
        return rows[:, :, None] & columns[:, None, :]

    def describe(self) -> str:
        kernels = " + ".join(f"{count} of {_sides(kernel)}" for kernel, count in Counter(self.kernels).items())
        parts = [kernels]
        if self.depthwise:
            parts.append("depthwise")
        if self.groups > 1:
            parts.append(f"{self.groups} groups")
        if self.dilation != (1, 1):
            parts.append(f"dilation {_sides(self.dilation)}")
        if self.stride != (1, 1):
            parts.append(f"stride {_sides(self.stride)}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Dense(_Layer):
    """Each unit sees the whole input map."""

    units: int
    relu: bool = True

    depthwise: ClassVar[bool] = False

    def window(self, source: Shape) -> Window:
        return Window((source.height, source.width))

    def output_shape(self, source: Shape) -> Shape:
        return Shape(1, 1, self.units)

    def describe(self) -> str:
        return f"{self.units} units"


@dataclass(frozen=True)
class _Pool(_Layer):
    size: Kernel = (2, 2)
    stride: Kernel | None = None
    """By default it is the size."""
    padding: Padding = NO_PADDING

    depthwise: ClassVar[bool] = True

    def window(self, source: Shape) -> Window:
        return Window(self.size, self.stride or self.size, self.padding)

    @property
    def tiles(self) -> bool:
        """Whether the windows lie side by side within the map."""
        return self.stride in (None, self.size) and not any(self.padding)

    def _where(self) -> str:
        return _sides(self.size) + (f", stride {_sides(self.stride)}" if self.stride and not self.tiles else "")


@dataclass(frozen=True)
class MaxPool(_Pool):
    """Padding never wins."""

    def describe(self) -> str:
        return f"maximum of {self._where()}"


@dataclass(frozen=True)
class AveragePool(_Pool):
    """A requantised sum: its integer weights are all 1."""

    relu: bool = False

    def describe(self) -> str:
        return f"average of {self._where()}"


@dataclass(frozen=True)
class Add(_Layer):
    """Its two inputs count as one map whose columns alternate between them, so each has a weight in each channel."""

    relu: bool = True

    arity: ClassVar[int] = 2
    depthwise: ClassVar[bool] = True

    def window(self, source: Shape) -> Window:
        return Window((1, 2), stride=(1, 2))

    def describe(self) -> str:
        return " + ".join(self.inputs)


@dataclass(frozen=True)
class Lookup(_Layer):
    """Any activation but a layer's own ReLU. As integers it is a table."""

    function: str
    constants: tuple[float, ...] = ()
    """The two limits of `clip`, or the slope of `leaky_relu`."""

    def __post_init__(self) -> None:
        if len(self.constants) != FUNCTIONS.get(self.function):
            raise BadInput(f"{self.name}: the function must be one of {', '.join(FUNCTIONS)}, with its constants")

    def describe(self) -> str:
        return " ".join([self.function, *(f"{constant:g}" for constant in self.constants)])


Weighted = Conv | Dense
"""The layers whose weights are learnt."""
Summing = Conv | Dense | AveragePool | Add
"""The layers that have `Parameters`."""
Layer = Conv | Dense | AveragePool | Add | MaxPool | Lookup


def seen_by_kernels(values: NDArray[Any], groups: int, outputs: int) -> NDArray[Any]:
    """Takes a value for each input channel, and shapes them to be multiplied with a layer's weights."""
    return values.reshape(groups, 1, 1, -1).repeat(outputs // groups if groups > 1 else 1, axis=0)


def with_holes(weights: NDArray[Any], dilation: Kernel) -> NDArray[Any]:
    """Spreads each kernel's weights over its window, with zeros between them."""
    outputs, height, width, depth = weights.shape
    down, across = dilation
    spread = np.zeros((outputs, (height - 1) * down + 1, (width - 1) * across + 1, depth), weights.dtype)
    spread[:, ::down, ::across] = weights
    return spread


def _sides(kernel: Kernel) -> str:
    return f"{kernel[0]}x{kernel[1]}"
