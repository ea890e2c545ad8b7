"""A template's layers, each with any of its kernels reshaped or removed."""

from collections.abc import Sequence
from dataclasses import replace

from numpy.random import Generator

from ...core.graph import Graph
from ...core.layers import Kernel, Shape
from ...train.templates import Template
from ..genome import SHAPES, ConvBlock, Genome
from .kernels import is_signal, useful_shapes
from .limits import Limits
from .space import Space, whole_units

# A sketch's layers are up to this many times narrower than the template's.
_MOST_CONV_NARROWING = 2
_MOST_DENSE_NARROWING = 3


class TemplateSpace(Space):
    def __init__(
        self,
        template: Template,
        input_shape: Shape,
        score_count: int,
        limits: Limits,
        shapes: Sequence[Kernel] = SHAPES,
    ) -> None:
        super().__init__(input_shape, limits, useful_shapes(shapes, input_shape) if is_signal(input_shape) else shapes)
        self.template = template
        self.score_count = score_count

    def graph(self, genome: Genome) -> Graph:
        kernels = [block.kernels for block in genome.blocks]
        return self.template.variant(self.input_shape, self.score_count, kernels, genome.units)

    def normalised(self, genome: Genome) -> Genome:
        """No layer is wider than the template's."""
        blocks = zip(genome.blocks, self.template.channels, strict=True)
        units = map(whole_units, genome.units, self.template.units, strict=True)
        narrowed = tuple(block.resized(min(block.width, most)) for block, most in blocks)
        return replace(genome, blocks=narrowed, units=tuple(units))

    def uniform(self, shape: Kernel) -> Genome:
        """The template at its full widths, with every kernel of this shape."""
        return Genome(tuple(ConvBlock((shape,) * width) for width in self.template.channels), self.template.units)

    def sketch(self, rng: Generator) -> Genome:
        widths = [round(most * _MOST_CONV_NARROWING ** -rng.random()) for most in self.template.channels]
        blocks = [ConvBlock(self.random_kernels(index, width, rng)) for index, width in enumerate(widths)]
        units = [round(most * _MOST_DENSE_NARROWING ** -rng.random()) for most in self.template.units]
        return Genome(tuple(blocks), tuple(units))

    @property
    def smallest(self) -> Genome:
        return self.scaled(self.uniform((1, 1)), 0)
