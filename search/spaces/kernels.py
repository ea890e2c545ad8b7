"""Which kernel shapes suit an input, and in which mixes a fresh layer takes them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.layers import Kernel, Shape
from ..genome import SHAPES

Mixes = Mapping[tuple[Kernel, ...], float]
"""Each mix has its shapes in equal parts. Its value is the odds that it is drawn."""


class KernelMixes(NamedTuple):
    first_layer: Mixes
    later_layers: Mixes


_FOR_PICTURES = KernelMixes(
    first_layer={((3, 3),): 3, ((3, 1), (1, 3)): 2, ((3, 1), (1, 3), (3, 3)): 3, ((5, 1), (3, 3), (1, 5)): 1},
    later_layers={
        ((3, 1), (1, 3)): 5,
        ((3, 1), (1, 1), (1, 3)): 3,
        ((3, 3),): 1,
        ((1, 1), (3, 3)): 0.5,
        ((3, 1), (1, 3), (3, 3)): 1,
    },
)
"""These are the mixes that the thesis's fronts favour."""
_FOR_ROWS = KernelMixes(
    first_layer={((1, 5),): 2, ((1, 7),): 2, ((1, 9),): 2, ((1, 5), (1, 9)): 1, ((1, 3), (1, 7), (1, 15)): 0.5},
    later_layers={((1, 3),): 3, ((1, 5),): 3, ((1, 3), (1, 5)): 2, ((1, 9),): 0.5, ((1, 3), (1, 7), (1, 15)): 0.25},
)
"""The first layer is cheap, so its kernels can be long. At a fixed cost, later ones gain more from width."""
_FOR_FRAMES = KernelMixes(
    first_layer={((1, 3),): 3, ((1, 1), (1, 3)): 1, ((1, 5),): 1},
    later_layers={((1, 3),): 3, ((1, 3), (1, 5)): 1, ((1, 5),): 1},
)
"""With many channels, such as the bands of a sound, the first layer is the dearest."""
_MANY_CHANNELS = 12
_SIGNAL_LENGTHS = range(1, 16, 2)


def is_signal(shape: Shape) -> bool:
    """Whether the input is a single row or a single column. A table's input is a single pixel."""
    return shape.pixels > 1 and 1 in (shape.height, shape.width)


def longest_useful(side: int) -> int:
    """A longer kernel's outer taps would only ever see padding."""
    return 2 * side - 1


def useful_shapes(shapes: Sequence[Kernel], input_shape: Shape) -> list[Kernel]:
    height, width = longest_useful(input_shape.height), longest_useful(input_shape.width)
    return [(rows, columns) for rows, columns in shapes if rows <= height and columns <= width]


def open_shapes(shapes: Sequence[Kernel], input_shape: Shape) -> list[Kernel]:
    """Along a signal, the thesis's shapes give way to kernels of up to 15 taps."""
    if is_signal(input_shape) and shapes == SHAPES:
        shapes = [(1, length) if input_shape.height == 1 else (length, 1) for length in _SIGNAL_LENGTHS]
    return useful_shapes(shapes, input_shape)


def mixes_for(shape: Shape) -> KernelMixes:
    if not is_signal(shape):
        return _FOR_PICTURES
    mixes = _FOR_FRAMES if shape.channels >= _MANY_CHANNELS else _FOR_ROWS
    return mixes if shape.height == 1 else KernelMixes(*map(_transposed, mixes))


def _transposed(mixes: Mixes) -> Mixes:
    return {tuple((columns, rows) for rows, columns in mix): odds for mix, odds in mixes.items()}
