"""Mutation and repair of kernel shapes and widths, which all spaces share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ...core.costs import costs
from ...core.errors import BadInput, DoesNotFit
from ...core.graph import Graph
from ...core.layers import Kernel
from ...train.modules import Start
from ..genome import SHAPES, Genome, Stage, drawn
from .limits import Limits

MUTATION_RATE = 0.1
_UNIT_STEP = 8
# The mixes that the thesis's fronts favour, and how often a fresh layer takes each.
_FIRST_MIXES = {((3, 3),): 3, ((3, 1), (1, 3)): 2, ((3, 1), (1, 3), (3, 3)): 3, ((5, 1), (3, 3), (1, 5)): 1}
_LATER_MIXES = {
    ((3, 1), (1, 3)): 5,
    ((3, 1), (1, 1), (1, 3)): 3,
    ((3, 3),): 1,
    ((1, 1), (3, 3)): 0.5,
    ((3, 1), (1, 3), (3, 3)): 1,
}


class Space(ABC):
    """The nets within `limits`."""

    ancestor: Start | None = None
    """The trained net that all are cut from, if there is one."""

    def __init__(self, limits: Limits, shapes: Sequence[Kernel] = SHAPES) -> None:
        self.limits, self.shapes = limits, shapes

    @abstractmethod
    def graph(self, genome: Genome) -> Graph: ...

    @abstractmethod
    def normalised(self, genome: Genome) -> Genome:
        """Within the space's own bounds, and such that equal nets have equal genomes."""

    @abstractmethod
    def sketch(self, rng: Generator) -> Genome:
        """A plausible net, whatever its cost."""

    @property
    @abstractmethod
    def smallest(self) -> Genome: ...

    def start(self, genome: Genome) -> Start | None:
        """What training starts from, if not from scratch."""
        return None

    def shapes_for(self, index: int) -> Sequence[Kernel]:
        return self.shapes

    def mults(self, genome: Genome) -> int:
        return costs(self.graph(genome)).mults

    def require_room(self) -> None:
        graph, board = self.graph(self.smallest), self.limits.board
        if costs(graph).mults > self.limits.max_mults:
            raise BadInput(f"--max-mults is too low: the smallest network needs {costs(graph).mults:,}")
        if board and not self.allows(self.smallest):
            way_out = "lower --rate" if self.limits.rate else "shrink the images"
            raise DoesNotFit(
                f"no such network for {graph.input_shape} fits {board.name}; {way_out} or use a larger board"
            )

    def allows(self, genome: Genome) -> bool:
        return self.limits.excess(graph := self.graph(genome)) <= 1 and self.limits.admit(graph)

    def random(self, rng: Generator, mults: float) -> Genome:
        return self.sized(self.sketch(rng), mults, rng)

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        child = parent
        for _ in range(rng.geometric(0.5)):
            index = int(rng.integers(len(parent.stages) + len(parent.units)))
            factor = math.exp(rng.normal(0, 0.25))
            if (dense := index - len(parent.stages)) >= 0:
                child = child.with_units(dense, round(child.units[dense] * factor))
            elif rng.random() < 0.5:
                width = len(child.stages[index].kernels)
                child = child.with_stage(index, child.stages[index].resized(_rounded(width * factor, rng)))
            else:
                child = child.with_stage(index, self._reshaped(child.stages[index], index, rng))
        return child

    def repair(self, genome: Genome, rng: Generator) -> Genome:
        """Shrinks it until the quick limits hold."""
        genome = self.normalised(genome)
        while (excess := self.limits.excess(self.graph(genome))) > 1:
            genome = self._shrunk(genome, max(0.5, min(0.97, 1 / excess)), rng)
        return genome

    def sized(self, genome: Genome, mults: float, rng: Generator) -> Genome:
        """Widened or narrowed evenly to about `mults`, or to the limits."""
        factor, genome = 1.0, self.normalised(genome)
        found = genome
        for _ in range(4):
            graph = self.graph(found)
            factor /= max(costs(graph).mults / mults, self.limits.excess(graph)) ** 0.55
            found = self.scaled(genome, factor)
        return self.repair(found, rng)

    def placed(self, genome: Genome, rng: Generator) -> Genome:
        """Shrinks it until the planner finds room for it."""
        while not self.allows(genome):
            genome = self._shrunk(genome, 0.85, rng)
        return genome

    def scaled(self, genome: Genome, factor: float) -> Genome:
        stages = (stage.resized(max(1, round(len(stage.kernels) * factor))) for stage in genome.stages)
        return self.normalised(Genome(tuple(stages), tuple(round(units * factor) for units in genome.units)))

    def mix(self, index: int, width: int, rng: Generator) -> tuple[Kernel, ...]:
        allowed, mixes = self.shapes_for(index), _LATER_MIXES if index else _FIRST_MIXES
        odds = np.array([odds * (set(mix) <= set(allowed)) for mix, odds in mixes.items()])
        kernels = list(mixes)[rng.choice(len(odds), p=odds / odds.sum())] if odds.any() else drawn(allowed, 2, rng)
        return Stage(tuple(kernels)).resized(width).kernels

    def _reshaped(self, stage: Stage, index: int, rng: Generator) -> Stage:
        if rng.random() < 0.3:
            return replace(stage, kernels=self.mix(index, len(stage.kernels), rng))
        # Even draws alone would pull every layer towards nine taps a kernel.
        pool = [*drawn(self.shapes_for(index), 1, rng), *drawn(stage.kernels, 1, rng)]
        redrawn = rng.random(len(stage.kernels)) < 4 * MUTATION_RATE * rng.random()
        genes = zip(stage.kernels, drawn(pool, len(redrawn), rng), redrawn, strict=True)
        return replace(stage, kernels=tuple(new if is_redrawn else old for old, new, is_redrawn in genes))

    def _shrunk(self, genome: Genome, factor: float, rng: Generator) -> Genome:
        """Cheaper, or else the smallest of all."""
        mults = self.mults(genome)
        for index in rng.permutation(len(genome.stages) + len(genome.units)).tolist():
            if (dense := index - len(genome.stages)) >= 0:
                units = genome.units[dense]
                found = genome.with_units(dense, min(int(units * factor), units - _UNIT_STEP))
            elif (width := int(len((stage := genome.stages[index]).kernels) * factor)) >= 1:
                found = genome.with_stage(index, stage.resized(width))
            else:
                found = genome.with_stage(index, replace(stage, kernels=(min(self.shapes_for(index), key=math.prod),)))
            if self.mults(found := self.normalised(found)) < mults:
                return found
        return self.smallest


def whole_units(units: int, most: int) -> int:
    """Multiples of eight fold well in hardware."""
    return most if units >= most else min(most, max(1, round(units / _UNIT_STEP)) * _UNIT_STEP)


def _rounded(number: float, rng: Generator) -> int:
    return max(1, int(number + rng.random()))
