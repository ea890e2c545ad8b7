"""Draws and mutates the genes for each layer's widths and multiplier."""

from dataclasses import replace

from numpy.random import Generator

from ...core.graph import INPUT, Graph
from ...core.layers import Conv, Dense
from ..genome import Genome, Precision, drawn

# A multiplier takes two bits of a weight at a time, so an odd width costs as much logic as the next even one.
_WEIGHT_BITS = [2, 4, 4, 6, 8]  # a repeated entry has double odds
_OPERAND_BITS = [4, 5, 6, 8]
_WIDEST = Precision(8)
_MITCHELL = Precision(8, is_mitchell=True)
_OF_A_SKETCH = [Precision(4, 6), Precision(4, 6), Precision(4, 5), Precision(4, 8), Precision(6, 6), _WIDEST, _MITCHELL]
_MITCHELL_RATE = 0.1
_WHOLE_NET_RATE = 0.25  # this share of the mutations draws every layer afresh


def by_layer(genome: Genome, graph: Graph) -> dict[str, Precision]:
    """A layer that reads the input stays exact, since Mitchell's logarithm would leave a pixel four bits."""
    convolutions = [layer for layer in graph.layers if isinstance(layer, Conv)]
    dense = [layer for layer in reversed(graph.layers) if isinstance(layer, Dense)]
    pairs = [
        *zip(convolutions, (block.precision for block in genome.blocks), strict=True),
        *zip(dense[: len(genome.units) + 1], genome.dense_precisions, strict=False),
    ]
    return {layer.name: Precision(each.weights) if layer.inputs == (INPUT,) else each for layer, each in pairs}


def sketched(genome: Genome, rng: Generator) -> Genome:
    """The inner layers share one precision. The first and the last do little work and lose much, so they stay wide."""
    [inner] = drawn(_OF_A_SKETCH, 1, rng)
    blocks = [replace(block, precision=inner if index else _WIDEST) for index, block in enumerate(genome.blocks)]
    hidden = [Precision(4, inner.operands)] * len(genome.units)
    return replace(genome, blocks=tuple(blocks), dense_precisions=(_WIDEST, *hidden))


def mutated(genome: Genome, rng: Generator) -> Genome:
    if rng.random() < _WHOLE_NET_RATE:
        return sketched(genome, rng)
    index = int(rng.integers(len(genome.blocks) + len(genome.dense_precisions) or 1))
    if index < len(genome.blocks):
        block = genome.blocks[index]
        return genome.with_block(index, replace(block, precision=_changed(block.precision, rng)))
    dense = enumerate(genome.dense_precisions, len(genome.blocks))
    return replace(
        genome, dense_precisions=tuple(_changed(old, rng) if place == index else old for place, old in dense)
    )


def _changed(precision: Precision, rng: Generator) -> Precision:
    if rng.random() < _MITCHELL_RATE:
        return _MITCHELL
    if rng.random() < 1 / 2:
        return Precision(int(rng.choice(_WEIGHT_BITS)), precision.operands)
    return Precision(precision.weights, int(rng.choice(_OPERAND_BITS)))
