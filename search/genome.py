"""The thesis's genome, a shape for each kernel, with further genes for what lies between the layers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.layers import Kernel

# Neighbours nest, so a layer sorted this way trains in few calls and fills a MAC array's lanes.
SHAPES = ((5, 1), (3, 1), (1, 1), (1, 3), (3, 3), (1, 5), (3, 5), (5, 3), (5, 5))
SQUARES = ((1, 1), (3, 3), (5, 5))
_RANK_OF_SHAPE = {shape: rank for rank, shape in enumerate(SHAPES)}


class Precision(NamedTuple):
    """A layer's arithmetic. Only a search for a rate reads these genes."""

    weights: int
    operands: int = 8
    """The bits of the activations that the layer reads."""
    is_mitchell: bool = False


_USUAL_PRECISION = Precision(8)


@dataclass(frozen=True)
class ConvBlock:
    """The genes of one convolution, and of the max-pool that may follow it."""

    kernels: tuple[Kernel, ...]
    """There is one for each output channel. Their order means nothing to an untrained net, so they are sorted."""
    depthwise: bool = False
    stride: bool = False
    """Whether the convolution halves the map with a stride of 2."""
    pool: bool = False
    """Whether a max-pool then halves the map."""
    dilation: int = 1
    """The distance between a kernel's taps along a signal."""
    skip: int = 0
    """How many blocks, up to and with this one, have their input added to this one's sums."""
    linear: bool = False
    """Whether the ReLU is left out, as at the narrow end of an inverted bottleneck."""
    precision: Precision = _USUAL_PRECISION

    def __post_init__(self) -> None:
        ordered = sorted(self.kernels, key=lambda kernel: (_RANK_OF_SHAPE.get(kernel, len(SHAPES)), kernel))
        object.__setattr__(self, "kernels", tuple(ordered))

    @property
    def width(self) -> int:
        """The number of output channels."""
        return len(self.kernels)

    def resized(self, width: int) -> ConvBlock:
        """A block of `width` kernels that has the same shapes in the same proportions."""
        if width == self.width:
            return self
        middles = ((2 * part + 1) * self.width // (2 * width) for part in range(width))
        return replace(self, kernels=tuple(self.kernels[middle] for middle in middles))


@dataclass(frozen=True)
class Genome:
    """A net's genes. A `Space` turns them into a graph, and adds the layer of scores."""

    blocks: tuple[ConvBlock, ...]
    units: tuple[int, ...]
    """The width of each hidden dense layer."""
    bins: int = 0
    """How many bins each column of a table is first cut into, if any."""
    average: bool = False
    """Whether the dense layers read each channel's average, and not the whole map."""
    dense_precisions: tuple[Precision, ...] = ()
    """They run backwards from the layer of scores. A layer past their end is as in C8F4."""

    @property
    def kernel_count(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def layer_count(self) -> int:
        return len(self.blocks) + len(self.units)

    def with_block(self, index: int, *blocks: ConvBlock) -> Genome:
        """Replaces one block by any number of others."""
        return replace(self, blocks=(*self.blocks[:index], *blocks, *self.blocks[index + 1 :]))

    def with_units(self, index: int, units: int) -> Genome:
        return replace(self, units=(*self.units[:index], units, *self.units[index + 1 :]))

    def to_plain(self) -> list[Any]:
        """The genes as JSON values, with each block's kernels as a count for each shape."""
        blocks = [vars(block) | {"kernels": list(Counter(block.kernels).items())} for block in self.blocks]
        return [blocks, self.units, self.bins, self.average, self.dense_precisions]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Genome:
        def block(genes: dict[str, Any]) -> ConvBlock:
            kernels = tuple((height, width) for (height, width), count in genes["kernels"] for _ in range(count))
            return ConvBlock(**genes | {"kernels": kernels, "precision": Precision(*genes["precision"])})

        blocks, units, bins, average, dense = plain
        return cls(tuple(map(block, blocks)), tuple(units), bins, average, tuple(Precision(*each) for each in dense))


def drawn[Option](options: Sequence[Option], count: int, rng: np.random.Generator) -> list[Option]:
    """Draws with replacement. `rng.choice` would turn options that are tuples into an array."""
    return [options[index] for index in rng.integers(len(options), size=count)]
