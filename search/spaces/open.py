"""Any chain of convolutions, depthwise ones, strides and pools, and then of dense layers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numpy.random import Generator

from ...core.graph import Graph
from ...core.layers import Conv, Kernel, Layer, MaxPool, Shape
from ...train.templates import chained
from ..genome import SHAPES, ConvBlock, Genome, drawn
from .kernels import is_signal, useful_shapes
from .limits import Limits
from .space import Space, whole_units

Sides = tuple[int, int]
"""A map's height and width."""

_MOST_BLOCKS = 14
_MOST_KERNELS = 512
_MOST_DENSE_LAYERS = 2
_MOST_UNITS = 1024

# A sketch draws from these ranges. Only its proportions matter, since it is then sized to a cost.
_FIRST_WIDTH = 12.0
_GROWTH_PER_LEVEL = (1.5, 2.3)  # at 2, a level with a quarter of the pixels does the same work as the one before
_PIXELS_LEFT_TO_FLATTEN = [16, 20, 64]
_SEPARABLE_RATES = [0, 0.3, 0.8]
_HIDDEN_UNITS = (60, 220)
_SECOND_HIDDEN_LAYER_RATE = 0.4  # for a table, which has no convolutions
_DOUBLE_BLOCK_RATE = 0.15
_FIRST_STRIDE_RATE = 0.4
_LATER_STRIDE_RATE = 0.1
_FEWEST_PIXELS_TO_STRIDE = 200
_PIXELS_OF_A_LARGE_MAP = 2000  # it strides twice as often
_SAMPLES_LEFT_OF_A_SIGNAL = [6, 12, 24]
_LONG_SIGNAL = 256  # in samples; halving a longer one block by block would take too many blocks

_RESTRUCTURING_RATE = 0.4  # this share of the mutations adds, removes or replaces a layer
_DENSE_RESTRUCTURING_RATE = 0.1  # and this share of those is among the dense layers
_NEW_LAYER_UNITS = 64
_LATER_BLOCK = 1  # any index but the first block's, for drawing its kernels
_ONE_PIXEL = (1, 1)


class Reduction(NamedTuple):
    stride: Kernel
    pool: Kernel
    sides: Sides
    """The map's height and width after both."""


class OpenSpace(Space):
    def __init__(self, input_shape: Shape, score_count: int, limits: Limits, shapes: Sequence[Kernel] = SHAPES) -> None:
        super().__init__(input_shape, limits, useful_shapes(shapes, input_shape))
        self.score_count = score_count
        self._input_sides = (input_shape.height, input_shape.width)

    def graph(self, genome: Genome) -> Graph:
        layers: list[Layer] = []
        sides = self._input_sides
        for number, block in enumerate(genome.blocks, 1):
            stride, pool, sides = _reduction(block, sides)
            layers.append(Conv(f"conv{number}", (), block.kernels, stride=stride, depthwise=block.depthwise))
            if block.pool:
                layers.append(MaxPool(f"pool{number}", (), pool))
        return chained(self.input_shape, layers, genome.units, self.score_count)

    def normalised(self, genome: Genome) -> Genome:
        blocks: list[ConvBlock] = []
        sides = self._input_sides
        for block in genome.blocks[:_MOST_BLOCKS]:
            if sides == _ONE_PIXEL:
                break
            if block.depthwise and not blocks and len(genome.blocks) > 1:
                continue  # the input's few channels would make it a bottleneck
            _, pool, sides = _reduction(block, sides)
            is_depthwise = block.depthwise and bool(blocks)
            width = blocks[-1].width if is_depthwise else min(block.width, _MOST_KERNELS)
            blocks.append(replace(block.resized(width), depthwise=is_depthwise, pool=pool != _ONE_PIXEL))
        units = tuple(whole_units(count, _MOST_UNITS) for count in genome.units)
        return replace(genome, blocks=tuple(blocks), units=units)

    @property
    def smallest(self) -> Genome:
        quartering = ConvBlock(((1, 1),), stride=True, pool=True)
        count = max(1, int(math.log2(max(self._input_sides))) // 2)
        return self.normalised(Genome((quartering,) * count, ()))

    # Random nets

    def sketch(self, rng: Generator) -> Genome:
        """The channels grow as the map shrinks, until few enough pixels are left for a dense layer."""
        growth = rng.uniform(*_GROWTH_PER_LEVEL)
        pixels_left = rng.choice(_PIXELS_LEFT_TO_FLATTEN)
        separable_rate = rng.choice(_SEPARABLE_RATES)
        if is_signal(self.input_shape):
            growth = math.sqrt(growth)  # a level keeps half of a signal, and only a quarter of a picture
            pixels_left = rng.choice(_SAMPLES_LEFT_OF_A_SIGNAL)
        blocks: list[ConvBlock] = []
        sides = self._input_sides
        width = _FIRST_WIDTH
        while sides != _ONE_PIXEL and (not blocks or math.prod(sides) > pixels_left):
            is_separable = bool(rng.random() < separable_rate)
            for block in self._level(len(blocks), round(width), math.prod(sides), is_separable, rng):
                blocks.append(block)
                sides = _reduction(block, sides).sides
            width *= growth
        hidden_layers = 2 if not blocks and rng.random() < _SECOND_HIDDEN_LAYER_RATE else 1
        return Genome(tuple(blocks), tuple(round(rng.uniform(*_HIDDEN_UNITS)) for _ in range(hidden_layers)))

    def _level(self, index: int, width: int, pixels: int, is_separable: bool, rng: Generator) -> list[ConvBlock]:
        """Draws one or two blocks, from this index on, that halve the map once or twice."""
        is_first = index == 0
        full = ConvBlock(self.random_kernels(index, width, rng))
        pointwise = ConvBlock(((1, 1),) * width)
        depthwise = self._depthwise_block(rng)
        if is_signal(self.input_shape) and pixels > _LONG_SIGNAL:
            return [replace(full, stride=True, pool=True)]
        stride_rate = _FIRST_STRIDE_RATE if is_first else _LATER_STRIDE_RATE
        if pixels > _PIXELS_OF_A_LARGE_MAP:
            stride_rate *= 2
        if pixels > _FEWEST_PIXELS_TO_STRIDE and rng.random() < stride_rate:
            strided = replace(full, stride=True)
            return [strided, replace(depthwise, pool=True)] if is_separable else [strided]
        if is_first:
            blocks = [full]
        elif is_separable:
            [blocks] = drawn([[depthwise, pointwise], [pointwise, depthwise], [full, depthwise]], 1, rng)
        else:
            blocks = [full, full] if rng.random() < _DOUBLE_BLOCK_RATE else [full]
        return [*blocks[:-1], replace(blocks[-1], pool=True)]

    def _depthwise_block(self, rng: Generator) -> ConvBlock:
        """`normalised` gives it the width of the block before it."""
        kernels = ((3, 3),) if (3, 3) in self.shapes else self.random_kernels(_LATER_BLOCK, 2, rng)
        return ConvBlock(kernels, depthwise=True)

    # Mutation

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        if rng.random() > _RESTRUCTURING_RATE and parent.layer_count:
            return super().mutate(parent, rng)
        if not parent.blocks or rng.random() < _DENSE_RESTRUCTURING_RATE:
            child = _with_other_dense_layers(parent, rng)
        else:
            child = self._with_other_blocks(parent, rng)
        # A change of structure can cost several times as much. At the parent's cost it is judged for itself.
        return self.sized(child, self.mults(parent), rng)

    def _with_other_blocks(self, parent: Genome, rng: Generator) -> Genome:
        """Replaces one block by none, one or two."""
        index = int(rng.integers(len(parent.blocks)))
        block = parent.blocks[index]
        fresh = ConvBlock(self.random_kernels(_LATER_BLOCK, block.width, rng))
        depthwise = self._depthwise_block(rng)
        replacements = [
            [replace(block, stride=block.pool, pool=block.stride)],
            [replace(block, pool=not block.pool)],
            [replace(block, stride=not block.stride)],
            [block, fresh],
            [block, replace(fresh, pool=True)],
            [block, depthwise],
            [replace(block, stride=False, pool=False), replace(depthwise, stride=block.stride, pool=block.pool)],
            [depthwise, replace(block, kernels=((1, 1),) * block.width, depthwise=False)],
        ]
        if len(parent.blocks) > 1:
            replacements += [[], []]  # removal has double odds, or nets would only ever grow deeper
        replacement = replacements[rng.integers(len(replacements))]
        child = parent.with_block(index, *replacement)
        if not replacement and index > 0 and block.pool:
            # The block before it takes over the pool, so that the later maps keep their size.
            return child.with_block(index - 1, replace(parent.blocks[index - 1], pool=True))
        return child


def _with_other_dense_layers(parent: Genome, rng: Generator) -> Genome:
    """Adds a last hidden layer or removes it, with even odds where both are possible."""
    if len(parent.units) < _MOST_DENSE_LAYERS and (not parent.units or rng.random() < 1 / 2):
        return replace(parent, units=(*parent.units, min([_NEW_LAYER_UNITS, *parent.units])))
    return replace(parent, units=parent.units[:-1])


def _reduction(block: ConvBlock, sides: Sides) -> Reduction:
    """A side of one pixel stays as it is."""
    stride = _halving(sides) if block.stride else (1, 1)
    height = math.ceil(sides[0] / stride[0])
    width = math.ceil(sides[1] / stride[1])
    pool = _halving((height, width)) if block.pool else (1, 1)
    return Reduction(stride, pool, (height // pool[0], width // pool[1]))


def _halving(sides: Sides) -> Kernel:
    return min(sides[0], 2), min(sides[1], 2)
