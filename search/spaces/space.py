"""Mutation and repair of kernel shapes and widths, which all spaces share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from ...core.costs import costs
from ...core.errors import BadInput, DoesNotFit
from ...core.graph import Graph
from ...core.layers import Kernel, Shape
from ...train.modules import Start
from ..genome import SHAPES, ConvBlock, Genome, drawn
from . import precisions
from .kernels import mixes_for
from .limits import Limits
from .objective import Design

MUTATION_RATE = 0.1
"""The thesis redraws each kernel's shape with this probability."""
_LAST_MUTATION_CHANCE = 0.5  # so a child has two mutations on average
_WIDTH_DEVIATION = 0.25  # of the log of the factor by which a mutation changes a width
_PRECISION_RATE = 0.3  # this share of the mutations changes a precision, where those evolve
_RESIZING_RATE = 0.5  # this share of a block's mutations changes its width, and the rest its shapes
_NEW_MIX_RATE = 0.3  # this share of the changes of shape draws a whole new mix
_MOST_REDRAWN_SHARE = 4 * MUTATION_RATE  # half of the draws repeat a shape, so a tenth changes on average

_UNIT_MULTIPLE = 8
_SIZING_STEPS = 4
_WIDTH_PER_COST = 0.55  # an exponent; the cost grows with nearly the square of the widths
_STRONGEST_REPAIR = 0.5
_WEAKEST_REPAIR = 0.97
_SHRINK_TO_FIT = 0.85
_NARROWEST_TO_FIT = 0.6  # of the widths; the bisection for the widest net that fits starts from this
_FITTING_STEPS = 4
_REMEMBERED_COSTS = 1 << 14


class Space(ABC):
    """The nets that a search may build within `limits`."""

    ancestor: Start | None = None
    """The trained net that all are cut from, if there is one."""

    def __init__(self, input_shape: Shape, limits: Limits, shapes: Sequence[Kernel] = SHAPES) -> None:
        self.input_shape = input_shape
        self.limits = limits
        self.shapes = shapes
        self.mults = lru_cache(_REMEMBERED_COSTS)(self._count_mults)
        self.cost = lru_cache(_REMEMBERED_COSTS)(lambda genome: self.limits.objective.cost(self.design(genome)))
        self._mixes = mixes_for(input_shape)

    @abstractmethod
    def graph(self, genome: Genome) -> Graph: ...

    @abstractmethod
    def normalised(self, genome: Genome) -> Genome:
        """Brings a genome within the space's own bounds, and into the one form that all equal nets share."""

    @abstractmethod
    def sketch(self, rng: Generator) -> Genome:
        """Draws a plausible net, whatever it costs."""

    @property
    @abstractmethod
    def smallest(self) -> Genome: ...

    def design(self, genome: Genome) -> Design:
        graph = self.graph(genome)
        return Design(graph, precisions.by_layer(genome, graph) if self.limits.objective.picks_widths else {})

    def start(self, genome: Genome) -> Start | None:
        """The weights that a net's training begins with, unless it begins from scratch."""
        return None

    def shapes_for(self, index: int) -> Sequence[Kernel]:
        """The shapes that the kernels of the block at this index may have."""
        return self.shapes

    # Limits

    def require_room(self) -> None:
        """Raises if even the smallest net is past the limits."""
        fewest_mults = self.mults(self.smallest)
        if fewest_mults > self.limits.max_mults:
            raise BadInput(f"--max-mults is too low: the smallest network needs {fewest_mults:,}")
        if not self.allows(self.smallest):
            raise DoesNotFit(f"no such network for {self.input_shape} fits {self.limits.objective.refusal()}")

    def allows(self, genome: Genome) -> bool:
        """Whether the net is within every limit. With a board this asks the planner, which is slow."""
        design = self.design(genome)
        return self.limits.load(design) <= 1 and self.limits.objective.admits(design)

    def repair(self, genome: Genome, rng: Generator) -> Genome:
        """Shrinks the net until the limits that are quick to check hold."""
        genome = self.normalised(genome)
        while (load := self.limits.load(self.design(genome))) > 1:
            genome = self._shrunk(genome, max(_STRONGEST_REPAIR, min(_WEAKEST_REPAIR, 1 / load)), rng)
        return genome

    def shrunk_to_fit(self, genome: Genome, rng: Generator) -> Genome:
        """Narrows the net evenly until it is just within every limit. If that takes much, single layers give way."""
        if self.allows(genome):
            return genome
        widest = self.scaled(genome, _NARROWEST_TO_FIT)
        if not self.allows(widest):
            return self.shrunk_to_fit(self._shrunk(widest, _SHRINK_TO_FIT, rng), rng)
        low, high = _NARROWEST_TO_FIT, 1.0
        for _ in range(_FITTING_STEPS):
            middle = (low + high) / 2
            if self.allows(narrowed := self.scaled(genome, middle)):
                low, widest = middle, narrowed
            else:
                high = middle
        return widest

    # New nets

    def random(self, rng: Generator, cost: float) -> Genome:
        sketch = self.sketch(rng)
        return self.sized(precisions.sketched(sketch, rng) if self.limits.objective.picks_widths else sketch, cost, rng)

    def sized(self, genome: Genome, cost: float, rng: Generator) -> Genome:
        """Widens or narrows all layers evenly until the net has about that cost, or reaches the limits."""
        genome = self.normalised(genome)
        resized = genome
        factor = 1.0
        for _ in range(_SIZING_STEPS):
            design = self.design(resized)
            factor /= max(self.limits.objective.cost(design) / cost, self.limits.load(design)) ** _WIDTH_PER_COST
            resized = self.scaled(genome, factor)
        return self.repair(resized, rng)

    def scaled(self, genome: Genome, factor: float) -> Genome:
        """Multiplies every layer's width by `factor`."""
        blocks = tuple(block.resized(max(1, round(block.width * factor))) for block in genome.blocks)
        units = tuple(round(count * factor) for count in genome.units)
        return self.normalised(replace(genome, blocks=blocks, units=units))

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        """Changes the width, the shapes or the precision of one or more layers. The child may need `repair`."""
        if self.limits.objective.picks_widths and rng.random() < _PRECISION_RATE:
            return self.sized(precisions.mutated(parent, rng), self.cost(parent), rng)
        child = parent
        for _ in range(rng.geometric(_LAST_MUTATION_CHANCE)):
            index = int(rng.integers(parent.layer_count))
            factor = math.exp(rng.normal(0, _WIDTH_DEVIATION))
            if index >= len(child.blocks):
                dense = index - len(child.blocks)
                child = child.with_units(dense, round(child.units[dense] * factor))
            elif rng.random() < _RESIZING_RATE:
                block = child.blocks[index]
                child = child.with_block(index, block.resized(_randomly_rounded(block.width * factor, rng)))
            else:
                child = child.with_block(index, self._reshaped(child.blocks[index], index, rng))
        return child

    def random_kernels(self, index: int, width: int, rng: Generator) -> tuple[Kernel, ...]:
        """Draws a mix of shapes for the block at this index. If no usual mix is allowed, any two shapes make one."""
        allowed = self.shapes_for(index)
        mixes = self._mixes.later_layers if index else self._mixes.first_layer
        odds = np.array([mixes[mix] if set(mix) <= set(allowed) else 0 for mix in mixes])
        mix = list(mixes)[rng.choice(len(odds), p=odds / odds.sum())] if odds.any() else drawn(allowed, 2, rng)
        return ConvBlock(tuple(mix)).resized(width).kernels

    def _reshaped(self, block: ConvBlock, index: int, rng: Generator) -> ConvBlock:
        if rng.random() < _NEW_MIX_RATE:
            return replace(block, kernels=self.random_kernels(index, block.width, rng))
        # Even draws alone would pull every layer towards nine taps a kernel, so one of its own shapes takes part.
        shapes = [*drawn(self.shapes_for(index), 1, rng), *drawn(block.kernels, 1, rng)]
        is_redrawn = rng.random(block.width) < _MOST_REDRAWN_SHARE * rng.random()
        genes = zip(block.kernels, drawn(shapes, block.width, rng), is_redrawn, strict=True)
        return replace(block, kernels=tuple(new if redrawn else old for old, new, redrawn in genes))

    def _shrunk(self, genome: Genome, factor: float, rng: Generator) -> Genome:
        """Narrows one random layer. If no layer can be made cheaper, this gives the smallest net of all."""
        for index in rng.permutation(genome.layer_count).tolist():
            narrowed = self.normalised(self._narrowed(genome, index, factor))
            if self.mults(narrowed) < self.mults(genome):
                return narrowed
        return self.smallest

    def _narrowed(self, genome: Genome, index: int, factor: float) -> Genome:
        if index >= len(genome.blocks):
            dense = index - len(genome.blocks)
            units = genome.units[dense]
            return genome.with_units(dense, min(int(units * factor), units - _UNIT_MULTIPLE))
        block = genome.blocks[index]
        if width := int(block.width * factor):
            return genome.with_block(index, block.resized(width))
        smallest_shape = min(self.shapes_for(index), key=math.prod)
        return genome.with_block(index, replace(block, kernels=(smallest_shape,)))

    def _count_mults(self, genome: Genome) -> int:
        return costs(self.graph(genome)).mults


def whole_units(units: int, most: int) -> int:
    """Rounds a dense layer's width to a multiple of eight, which folds well in hardware."""
    if units >= most:
        return most
    return min(most, max(1, round(units / _UNIT_MULTIPLE)) * _UNIT_MULTIPLE)


def _randomly_rounded(number: float, rng: Generator) -> int:
    """A narrow layer could never change its width by a small factor if this rounded to the nearest."""
    return max(1, int(number + rng.random()))
