"""Any chain of convolutions, with strides, pools and skip connections, and then an average and dense layers."""

import math
from collections.abc import Sequence
from dataclasses import replace

from numpy.random import Generator

from ...core.graph import Graph
from ...core.layers import Kernel, Shape
from ..genome import SHAPES, ConvBlock, Genome, drawn
from . import sketches
from .kernels import is_signal, longest_useful, open_shapes
from .layout import ONE_PIXEL, graph_of, reduction
from .limits import Limits
from .space import Space, whole_units

_MOST_BLOCKS = 18
_MOST_KERNELS = 512
_MOST_DENSE_LAYERS = 2
_MOST_UNITS = 1024
_MOST_DILATION = 8
_LONGEST_SKIP = 3  # in blocks

_RESTRUCTURING_RATE = 0.4  # this share of the mutations adds, removes or replaces a layer
_HEAD_RESTRUCTURING_RATE = 0.15  # and this share of those is behind the convolutions
_AVERAGING_RATE = 0.4  # of which this share adds or removes the average
_NEW_LAYER_UNITS = 64


class OpenSpace(Space):
    def __init__(self, input_shape: Shape, score_count: int, limits: Limits, shapes: Sequence[Kernel] = SHAPES) -> None:
        super().__init__(input_shape, limits, open_shapes(shapes, input_shape))
        self.score_count = score_count
        self._input_sides = (input_shape.height, input_shape.width)

    def graph(self, genome: Genome) -> Graph:
        return graph_of(genome, self.input_shape, self.score_count)

    def normalised(self, genome: Genome) -> Genome:
        blocks: list[ConvBlock] = []
        sides = self._input_sides
        for block in genome.blocks[:_MOST_BLOCKS]:
            if sides == ONE_PIXEL:
                break
            if block.depthwise and not blocks and len(genome.blocks) > 1:
                continue  # the input's few channels would make it a bottleneck
            block = _within_signal(block, max(sides)) if is_signal(self.input_shape) else block
            _, pool, sides = reduction(block, sides)
            block = replace(block, depthwise=block.depthwise and bool(blocks), pool=pool != ONE_PIXEL)
            blocks.append(_joined(block, blocks))
        units = tuple(whole_units(count, _MOST_UNITS) for count in genome.units)
        averages = genome.average and bool(blocks) and sides != ONE_PIXEL
        return replace(genome, blocks=tuple(blocks), units=units, average=averages)

    @property
    def smallest(self) -> Genome:
        quartering = ConvBlock(((1, 1),), stride=True, pool=True)
        count = max(1, int(math.log2(max(self._input_sides))) // 2)
        return self.normalised(Genome((quartering,) * count, ()))

    def sketch(self, rng: Generator) -> Genome:
        if self._input_sides == ONE_PIXEL:
            return sketches.table_sketch(rng)
        return sketches.signal_sketch(self, rng) if is_signal(self.input_shape) else sketches.picture_sketch(self, rng)

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        if rng.random() > _RESTRUCTURING_RATE and parent.layer_count:
            return super().mutate(parent, rng)
        if not parent.blocks or rng.random() < _HEAD_RESTRUCTURING_RATE:
            child = _with_other_head(parent, rng)
        else:
            child = self._with_other_blocks(parent, rng)
        # A change of structure can cost several times as much. At the parent's cost it is judged for itself.
        return self.sized(child, self.cost(parent), rng)

    def _with_other_blocks(self, parent: Genome, rng: Generator) -> Genome:
        """Replaces one block by none or a few."""
        index = int(rng.integers(len(parent.blocks)))
        block = parent.blocks[index]
        fresh = ConvBlock(self.random_kernels(sketches.LATER_BLOCK, block.width, rng))
        depthwise = sketches.depthwise_block(self, rng)
        replacements = [
            [replace(block, stride=block.pool, pool=block.stride)],
            [replace(block, pool=not block.pool)],
            [replace(block, stride=not block.stride)],
            [replace(block, skip=0 if block.skip else int(rng.integers(_LONGEST_SKIP)) + 1)],
            [replace(block, linear=not block.linear)],
            [block, fresh],
            [block, replace(fresh, pool=True)],
            [block, depthwise],
            [block, *sketches.residual_pair(self, block.width, rng)],
            [block, *sketches.inverted_bottleneck(self, block.width, rng)],
            [replace(block, stride=False, pool=False), replace(depthwise, stride=block.stride, pool=block.pool)],
            [depthwise, replace(block, kernels=((1, 1),) * block.width, depthwise=False)],
        ]
        if is_signal(self.input_shape):
            replacements += [
                [replace(block, dilation=step)] for step in (2 * block.dilation, block.dilation // 2) if step
            ]
        if len(parent.blocks) > 1:
            replacements += [[], [], []]  # removal has triple odds, or nets would only ever grow deeper
        replacement = [replace(each, precision=block.precision) for each in drawn(replacements, 1, rng)[0]]
        child = parent.with_block(index, *replacement)
        if not replacement and index > 0 and block.pool:
            # The block before it takes over the pool, so that the later maps keep their size.
            return child.with_block(index - 1, replace(parent.blocks[index - 1], pool=True))
        return child


def _joined(block: ConvBlock, earlier: Sequence[ConvBlock]) -> ConvBlock:
    """Gives the block the width that what it reads demands, and drops a skip that cannot be made.

    A skip starts behind a block, and passes neither another skip's end nor a change of the map's size.
    """
    width = earlier[-1].width if block.depthwise else min(block.width, _MOST_KERNELS)
    if 0 < block.skip <= len(earlier):
        source, *passed = earlier[-block.skip :]
        is_clear = not any(each.stride or each.pool for each in (*passed, block)) and not any(b.skip for b in passed)
        if is_clear and (width == source.width or not block.depthwise):
            return block.resized(source.width)
    return replace(block.resized(width), skip=0)


def _within_signal(block: ConvBlock, length: int) -> ConvBlock:
    """Shortens the kernels and the dilation until no tap only ever sees padding."""
    most = longest_useful(length)
    longest = max(map(max, block.kernels))
    if longest > most:
        block = replace(block, kernels=tuple((min(rows, most), min(columns, most)) for rows, columns in block.kernels))
    most_dilation = (most - 1) // (min(longest, most) - 1) if longest > 1 else 1
    return replace(block, dilation=min(block.dilation, most_dilation, _MOST_DILATION))


def _with_other_head(parent: Genome, rng: Generator) -> Genome:
    """Adds or removes the average, or else a last hidden layer."""
    if parent.blocks and rng.random() < _AVERAGING_RATE:
        return replace(parent, average=not parent.average)
    if len(parent.units) < _MOST_DENSE_LAYERS and (not parent.units or rng.random() < 1 / 2):
        return replace(parent, units=(*parent.units, min([_NEW_LAYER_UNITS, *parent.units])))
    return replace(parent, units=parent.units[:-1])
