"""Any chain of convolutions, depthwise ones, strides and pools, and then of dense layers."""

import math
from collections.abc import Sequence
from dataclasses import replace

from numpy.random import Generator

from ...core.graph import Graph
from ...core.layers import Conv, Kernel, Layer, MaxPool, Shape
from ...train.templates import chained
from ..genome import SHAPES, Genome, Stage, drawn
from .limits import Limits
from .space import Space, whole_units

_MOST_STAGES = 14
_MOST_KERNELS = 512
_MOST_DENSE_LAYERS = 2
_MOST_UNITS = 1024
_RESTRUCTURING_RATE = 0.4


class OpenSpace(Space):
    def __init__(self, shape: Shape, classes: int, limits: Limits, shapes: Sequence[Kernel] = SHAPES) -> None:
        # A single row has no use for a tall kernel, nor a single column for a wide one.
        useful = [
            kernel for kernel in shapes if all(side < 2 * room for side, room in zip(kernel, shape, strict=False))
        ]
        super().__init__(limits, useful)
        self.shape, self.classes = shape, classes

    def graph(self, genome: Genome) -> Graph:
        layers: list[Layer] = []
        sides = self.shape[:2]
        for number, stage in enumerate(genome.stages, 1):
            stride, pool, sides = _reductions(stage, sides)
            layers.append(Conv(f"conv{number}", (), stage.kernels, stride=stride, depthwise=stage.depthwise))
            if stage.pool:
                layers.append(MaxPool(f"pool{number}", (), pool))
        return chained(self.shape, layers, genome.units, self.classes)

    def normalised(self, genome: Genome) -> Genome:
        stages, sides, channels = list[Stage](), self.shape[:2], self.shape.channels
        for stage in genome.stages[:_MOST_STAGES]:
            if sides == (1, 1):
                break
            if stage.depthwise and not stages and len(genome.stages) > 1:
                continue  # the input's few channels would make it a bottleneck
            _, pool, sides = _reductions(stage, sides)
            depthwise = stage.depthwise and bool(stages)
            channels = channels if depthwise else min(len(stage.kernels), _MOST_KERNELS)
            stages.append(replace(stage.resized(channels), depthwise=depthwise, pool=pool != (1, 1)))
        return Genome(tuple(stages), tuple(whole_units(units, _MOST_UNITS) for units in genome.units))

    def sketch(self, rng: Generator) -> Genome:
        """Channels grow as the map shrinks, until a few pixels a side are left for a dense layer."""
        stages, sides = list[Stage](), self.shape[:2]
        width, growth, fewest_pixels = 12.0, rng.uniform(1.5, 2.3), rng.choice([16, 20, 64])
        separable = rng.choice([0, 0.3, 0.8])
        while sides != (1, 1) and (not stages or math.prod(sides) > fewest_pixels):
            for stage in self._level(not stages, round(width), math.prod(sides), bool(rng.random() < separable), rng):
                stages, sides = [*stages, stage], _reductions(stage, sides)[2]
            width *= growth
        hidden = 1 + (not stages and rng.random() < 0.4)
        return Genome(tuple(stages), tuple(round(rng.uniform(60, 220)) for _ in range(hidden)))

    def _level(self, is_first: bool, width: int, pixels: int, is_separable: bool, rng: Generator) -> list[Stage]:
        """Layers that halve the map once or twice."""
        stage, pointwise = Stage(self.mix(not is_first, width, rng)), Stage(((1, 1),) * width)
        spatial = self._depthwise(rng)
        if pixels > 200 and rng.random() < (0.4 if is_first else 0.1) * (1 + (pixels > 2000)):
            return [replace(stage, stride=True), *[replace(spatial, pool=True)] * is_separable]
        if is_first:
            level = [stage]
        elif is_separable:
            level = drawn([[spatial, pointwise], [pointwise, spatial], [stage, spatial]], 1, rng)[0]
        else:
            level = [stage] * (1 + (rng.random() < 0.15))
        return [*level[:-1], replace(level[-1], pool=True)]

    def _depthwise(self, rng: Generator) -> Stage:
        return Stage(((3, 3),) if (3, 3) in self.shapes else self.mix(1, 2, rng), depthwise=True)

    @property
    def smallest(self) -> Genome:
        stage = Stage(((1, 1),), stride=True, pool=True)
        return self.normalised(Genome((stage,) * max(1, int(math.log2(max(self.shape[:2]))) // 2), ()))

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        if rng.random() > _RESTRUCTURING_RATE and (parent.stages or parent.units):
            return super().mutate(parent, rng)
        # A change of structure can cost several times as much; at the parent's cost it is judged for itself.
        return self.sized(self._restructured(parent, rng), self.mults(parent), rng)

    def _restructured(self, parent: Genome, rng: Generator) -> Genome:
        if not parent.stages or rng.random() < 0.1:
            grows = len(parent.units) < _MOST_DENSE_LAYERS and (not parent.units or rng.random() < 0.5)
            return replace(parent, units=(*parent.units, min([64, *parent.units])) if grows else parent.units[:-1])
        index = int(rng.integers(len(parent.stages)))
        stage, plain = parent.stages[index], replace(parent.stages[index], stride=False, pool=False)
        fresh = Stage(self.mix(1, len(stage.kernels), rng))
        spatial = self._depthwise(rng)
        options = [
            [replace(stage, stride=stage.pool, pool=stage.stride)],
            [replace(stage, pool=not stage.pool)],
            [replace(stage, stride=not stage.stride)],
            [stage, fresh],
            [stage, replace(fresh, pool=True)],
            [stage, spatial],
            [plain, replace(spatial, stride=stage.stride, pool=stage.pool)],
            [spatial, replace(stage, kernels=((1, 1),) * len(stage.kernels), depthwise=False)],
            *[[]] * (2 if len(parent.stages) > 1 else 0),
        ]
        child = parent.with_stage(index, *(chosen := options[rng.integers(len(options))]))
        if not chosen and index and not (before := parent.stages[index - 1]).pool:
            return child.with_stage(index - 1, replace(before, pool=stage.pool))
        return child


def _reductions(stage: Stage, sides: tuple[int, int]) -> tuple[Kernel, Kernel, tuple[int, int]]:
    """The stride, the pool's size, and the sides of the map after both. A side of one pixel stays."""
    height, width = sides
    down, across = (min(side, 2) if stage.stride else 1 for side in sides)
    height, width = -(-height // down), -(-width // across)
    rows, columns = (min(side, 2) if stage.pool else 1 for side in (height, width))
    return (down, across), (rows, columns), (height // rows, width // columns)
