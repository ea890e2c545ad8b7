"""A network's topology, without weights: what the search evolves and every back end walks."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput

INPUT = "input"

Kernel = tuple[int, int]
"""Height and width."""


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


@dataclass(frozen=True)
class Conv:
    """Each output channel has its own kernel shape, centred on the pixel, with zeros outside the map."""

    name: str
    inputs: tuple[str, ...]
    kernels: tuple[Kernel, ...]
    relu: bool = True

    def __post_init__(self) -> None:
        if not self.kernels or any(side < 1 or side % 2 == 0 for kernel in self.kernels for side in kernel):
            raise BadInput(f"{self.name}: a convolution needs at least one kernel, each with odd sides")

    def output_shape(self, source: Shape) -> Shape:
        return source._replace(channels=len(self.kernels))

    def describe(self) -> str:
        return " + ".join(f"{count} of {height}x{width}" for (height, width), count in Counter(self.kernels).items())

    def window(self, source: Shape) -> Kernel:
        return max(height for height, _ in self.kernels), max(width for _, width in self.kernels)

    def taps(self, source: Shape) -> NDArray[np.bool_]:
        """For each output channel, the places in the window that its kernel covers."""
        height, width = self.window(source)
        reach = np.array(self.kernels) // 2
        rows = abs(np.arange(height) - height // 2) <= reach[:, :1]
        columns = abs(np.arange(width) - width // 2) <= reach[:, 1:]
        return rows[:, :, None] & columns[:, None, :]


@dataclass(frozen=True)
class Dense:
    """Each unit sees the whole input map."""

    name: str
    inputs: tuple[str, ...]
    units: int
    relu: bool = True

    def output_shape(self, source: Shape) -> Shape:
        return Shape(1, 1, self.units)

    def describe(self) -> str:
        return f"{self.units} units"

    def window(self, source: Shape) -> Kernel:
        return source.height, source.width

    def taps(self, source: Shape) -> NDArray[np.bool_]:
        return np.broadcast_to(True, (self.units, *self.window(source)))


@dataclass(frozen=True)
class MaxPool:
    """Windows do not overlap; rows and columns that do not fill one are dropped."""

    name: str
    inputs: tuple[str, ...]
    size: Kernel = (2, 2)

    def __post_init__(self) -> None:
        if min(self.size) < 1:
            raise BadInput(f"{self.name}: a pooling window needs sides of at least 1")

    def output_shape(self, source: Shape) -> Shape:
        return Shape(source.height // self.size[0], source.width // self.size[1], source.channels)

    def describe(self) -> str:
        return f"maximum of {self.size[0]}x{self.size[1]}"


Weighted = Conv | Dense
Layer = Conv | Dense | MaxPool


@dataclass(frozen=True)
class Graph:
    """Layers in running order, each naming what it reads. The last one gives the class scores."""

    input_shape: Shape
    layers: tuple[Layer, ...]
    shapes: dict[str, Shape] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        shapes = {INPUT: self.input_shape}
        for layer in self.layers:
            # Names end up in Verilog and C++, so nothing but an identifier gets past here.
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", layer.name) or layer.name in shapes:
                raise BadInput(f"layer name {layer.name!r} must be a new lower-case identifier")
            if len(layer.inputs) != 1 or layer.inputs[0] not in shapes:
                raise BadInput(f"{layer.name}: must read one earlier layer, not {layer.inputs!r}")
            source = shapes[layer.inputs[0]]
            shapes[layer.name] = layer.output_shape(source)
            if min(*source, *shapes[layer.name]) < 1:
                raise BadInput(f"{layer.name}: gives no output for an input of {source}")
        if not self.layers or not isinstance(self.layers[-1], Dense):
            raise BadInput("a network must end with a dense layer")
        read = {name for layer in self.layers for name in layer.inputs}
        if unread := [layer.name for layer in self.layers[:-1] if layer.name not in read]:
            raise BadInput(f"nothing reads {', '.join(unread)}")
        object.__setattr__(self, "shapes", shapes)

    @property
    def output(self) -> str:
        return self.layers[-1].name

    @property
    def classes(self) -> int:
        return self.shapes[self.output].channels

    def weighted(self) -> Iterator[Weighted]:
        return (layer for layer in self.layers if isinstance(layer, Weighted))

    def source_shape(self, layer: Layer) -> Shape:
        return self.shapes[layer.inputs[0]]

    def weight_shape(self, layer: Weighted) -> tuple[int, int, int, int]:
        """Output channels, window height, window width, input channels."""
        source = self.source_shape(layer)
        return self.shapes[layer.name].channels, *layer.window(source), source.channels

    def taps(self, layer: Weighted) -> NDArray[np.bool_]:
        return layer.taps(self.source_shape(layer))
