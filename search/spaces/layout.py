"""The layers that a genome of the open space stands for, and the sizes of the maps between them."""

import math
from typing import NamedTuple

from ...core.graph import Graph
from ...core.layers import Add, AveragePool, Conv, Kernel, Layer, MaxPool, Shape
from ...train.templates import chained
from ..genome import ConvBlock, Genome

Sides = tuple[int, int]
"""A map's height and width."""
ONE_PIXEL = (1, 1)


class Reduction(NamedTuple):
    stride: Kernel
    pool: Kernel
    sides: Sides
    """The map's height and width after both."""


def graph_of(genome: Genome, input_shape: Shape, score_count: int) -> Graph:
    layers: list[Layer] = []
    results: list[str] = []
    sides = input_shape.height, input_shape.width
    for number, block in enumerate(genome.blocks, 1):
        dilation = (block.dilation, 1) if input_shape.width == 1 else (1, block.dilation)
        stride, pool, sides = reduction(block, sides)
        relu = not block.linear and not block.skip
        layers.append(Conv(f"conv{number}", (), block.kernels, relu, stride, None, block.depthwise, dilation))
        if block.skip:
            layers.append(Add(f"add{number}", (results[-block.skip],), relu=not block.linear))
        if block.pool:
            layers.append(MaxPool(f"pool{number}", (), pool))
        results.append(layers[-1].name)
    if genome.average:
        layers.append(AveragePool("average", (), sides, relu=not genome.blocks[-1].linear))
    return chained(input_shape, layers, genome.units, score_count)


def reduction(block: ConvBlock, sides: Sides) -> Reduction:
    """A side of one pixel stays as it is."""
    stride = _halving(sides) if block.stride else (1, 1)
    height = math.ceil(sides[0] / stride[0])
    width = math.ceil(sides[1] / stride[1])
    pool = _halving((height, width)) if block.pool else (1, 1)
    return Reduction(stride, pool, (height // pool[0], width // pool[1]))


def _halving(sides: Sides) -> Kernel:
    return min(sides[0], 2), min(sides[1], 2)
