"""A template's layers, each with any of its kernels reshaped or removed."""

from collections.abc import Sequence

from numpy.random import Generator

from ...core.graph import Graph
from ...core.layers import Kernel, Shape
from ...train.templates import Template
from ..genome import SHAPES, Genome, Stage
from .limits import Limits
from .space import Space, whole_units


class TemplateSpace(Space):
    def __init__(
        self, template: Template, shape: Shape, classes: int, limits: Limits, shapes: Sequence[Kernel] = SHAPES
    ) -> None:
        super().__init__(limits, shapes)
        self.template, self.shape, self.classes = template, shape, classes

    def graph(self, genome: Genome) -> Graph:
        return self.template.variant(self.shape, self.classes, [stage.kernels for stage in genome.stages], genome.units)

    def normalised(self, genome: Genome) -> Genome:
        stages = zip(genome.stages, self.template.channels, strict=True)
        units = map(whole_units, genome.units, self.template.units)
        return Genome(tuple(stage.resized(min(len(stage.kernels), most)) for stage, most in stages), tuple(units))

    def uniform(self, kernel: Kernel) -> Genome:
        return Genome(tuple(Stage((kernel,) * count) for count in self.template.channels), self.template.units)

    def sketch(self, rng: Generator) -> Genome:
        widths = [round(most * 2 ** -rng.random()) for most in self.template.channels]
        stages = tuple(Stage(self.mix(index, width, rng)) for index, width in enumerate(widths))
        return Genome(stages, tuple(round(most * 3 ** -rng.random()) for most in self.template.units))

    @property
    def smallest(self) -> Genome:
        return self.scaled(self.uniform((1, 1)), 0)
