"""The random nets that a search of the open space starts from. Only their proportions matter: each is then sized."""

import math
from collections.abc import Sequence
from dataclasses import replace

from numpy.random import Generator

from ..genome import ConvBlock, Genome, drawn
from .layout import ONE_PIXEL, reduction
from .space import Space

LATER_BLOCK = 1
"""Any index but the first block's, for drawing its kernels."""
_FIRST_WIDTH = 12.0
_HIDDEN_UNITS = (60, 220)
_SECOND_HIDDEN_LAYER_RATE = 0.4
_EXPANSIONS = [2, 3]  # of an inverted bottleneck

_GROWTH_PER_LEVEL = (1.5, 2.3)  # at 2, a level with a quarter of the pixels does the same work as the one before
_PIXELS_LEFT_TO_FLATTEN = [16, 20, 64]
_SEPARABLE_RATES = [0, 0.3, 0.8]
_DOUBLE_BLOCK_RATE = 0.15
_FIRST_STRIDE_RATE = 0.4
_LATER_STRIDE_RATE = 0.1
_FEWEST_PIXELS_TO_STRIDE = 200
_PIXELS_OF_A_LARGE_MAP = 2000  # it strides twice as often

_SIGNAL_GROWTH = (1.15, 1.45)  # a level keeps half of a signal, and only a quarter of a picture
_SIGNAL_AVERAGE_RATE = 0.85
_SAMPLES_LEFT_TO_AVERAGE = [16, 32, 32, 64, 64]
_SAMPLES_LEFT_TO_FLATTEN = [6, 12, 24]
_FEWEST_SIGNAL_BLOCKS = 3
_SHORTEST_HALVED_SIGNAL = 4
_LONG_SIGNAL = 512  # in samples; halving a longer one block by block would take too many blocks
_SHORT_SIGNAL = 64
# The other blocks pool, which costs twice as much and finds a pattern at any phase.
_SHORT_SIGNAL_STRIDE_RATE = 0.85
_FIRST_SIGNAL_STRIDE_RATE = 0.5
_LATER_SIGNAL_STRIDE_RATE = 0.2
_DILATION_RATE = 0.1


def table_sketch(rng: Generator) -> Genome:
    layers = 2 if rng.random() < _SECOND_HIDDEN_LAYER_RATE else 1
    return Genome((), tuple(_hidden_units(rng) for _ in range(layers)))


def signal_sketch(space: Space, rng: Generator) -> Genome:
    """Blocks that each halve the signal. Most nets end in an average, which finds a pattern wherever it lies."""
    averages = bool(rng.random() < _SIGNAL_AVERAGE_RATE)
    samples_left = rng.choice(_SAMPLES_LEFT_TO_AVERAGE if averages else _SAMPLES_LEFT_TO_FLATTEN)
    growth = rng.uniform(*_SIGNAL_GROWTH)
    is_short = space.input_shape.pixels <= _SHORT_SIGNAL
    first_strides, later_strides = (
        bool(rng.random() < (_SHORT_SIGNAL_STRIDE_RATE if is_short else rate))
        for rate in (_FIRST_SIGNAL_STRIDE_RATE, _LATER_SIGNAL_STRIDE_RATE)
    )
    dilation = 2 if rng.random() < _DILATION_RATE else 1
    first, later = (ConvBlock(space.random_kernels(index, round(_FIRST_WIDTH), rng)) for index in (0, LATER_BLOCK))
    blocks: list[ConvBlock] = []
    sides = space.input_shape.height, space.input_shape.width
    while len(blocks) < _FEWEST_SIGNAL_BLOCKS or max(sides) > samples_left:
        block = replace(later, dilation=dilation) if blocks else first
        if max(sides) > _LONG_SIGNAL:
            block = replace(block, stride=True, pool=True)
        elif max(sides) >= _SHORTEST_HALVED_SIGNAL:
            strides = later_strides if blocks else first_strides
            block = replace(block, stride=strides, pool=not strides)
        blocks.append(block.resized(round(_FIRST_WIDTH * growth ** len(blocks))))
        sides = reduction(block, sides).sides
    if averages and not is_short:  # a pool just ahead of the average would add nothing to it
        blocks.append(later.resized(blocks[-1].width))
    return Genome(tuple(blocks), () if averages else (_hidden_units(rng),), average=averages)


def picture_sketch(space: Space, rng: Generator) -> Genome:
    """The channels grow as the map shrinks, until few enough pixels are left for a dense layer."""
    growth = rng.uniform(*_GROWTH_PER_LEVEL)
    pixels_left = rng.choice(_PIXELS_LEFT_TO_FLATTEN)
    separable_rate = rng.choice(_SEPARABLE_RATES)
    blocks: list[ConvBlock] = []
    sides = space.input_shape.height, space.input_shape.width
    width = _FIRST_WIDTH
    while sides != ONE_PIXEL and (not blocks or math.prod(sides) > pixels_left):
        is_separable = bool(rng.random() < separable_rate)
        for block in _level(space, len(blocks), round(width), math.prod(sides), is_separable, rng):
            blocks.append(block)
            sides = reduction(block, sides).sides
        width *= growth
    return Genome(tuple(blocks), (_hidden_units(rng),))


def _level(space: Space, index: int, width: int, pixels: int, is_separable: bool, rng: Generator) -> list[ConvBlock]:
    """Draws one or two blocks, from this index on, that halve the map once or twice."""
    is_first = index == 0
    full = ConvBlock(space.random_kernels(index, width, rng))
    pointwise = pointwise_block(width)
    depthwise = depthwise_block(space, rng)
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


def pointwise_block(width: int) -> ConvBlock:
    return ConvBlock(((1, 1),) * width)


def depthwise_block(space: Space, rng: Generator) -> ConvBlock:
    """`normalised` gives it the width of the block before it."""
    kernels = ((3, 3),) if (3, 3) in space.shapes else space.random_kernels(LATER_BLOCK, 2, rng)
    return ConvBlock(kernels, depthwise=True)


def residual_pair(space: Space, width: int, rng: Generator) -> Sequence[ConvBlock]:
    block = ConvBlock(space.random_kernels(LATER_BLOCK, width, rng))
    return block, replace(block, skip=2)


def inverted_bottleneck(space: Space, width: int, rng: Generator) -> Sequence[ConvBlock]:
    """As in MobileNetV2, it widens the map, filters each channel, narrows it again and adds its input."""
    widening = pointwise_block(width * int(rng.choice(_EXPANSIONS)))
    return widening, depthwise_block(space, rng), replace(pointwise_block(width), skip=3, linear=True)


def _hidden_units(rng: Generator) -> int:
    return round(rng.uniform(*_HIDDEN_UNITS))
