"""The thesis's genome, one gene for each kernel of a template, plus one for each hidden dense layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..core.boards import Board
from ..core.costs import costs, weight_count
from ..core.errors import BadInput
from ..core.graph import Graph
from ..core.layers import Kernel, Shape
from ..quant.widths import C8F4
from ..rtl.planner import fits, weight_room
from ..train.templates import Template

# Neighbours nest, so a layer sorted this way trains in few calls and fills a MAC array's lanes.
SHAPES = ((5, 1), (3, 1), (1, 1), (1, 3), (3, 3), (1, 5), (3, 5), (5, 3), (5, 5))
REMOVED = len(SHAPES)
MUTATION_RATE = 0.1
_FEWEST_UNITS = 8
_TAPS = np.array([height * width for height, width in SHAPES])
_SHAPE_ODDS = 0.5 * (9 / _TAPS.clip(min=9)) ** 3  # a kernel of more than nine taps seldom earns them

Genome = NDArray[np.int64]
"""Kernel genes index `SHAPES` or are `REMOVED`; a dense gene is the number of units."""


@dataclass(frozen=True)
class Space:
    """The variants of a template that stay within the limits."""

    template: Template
    shape: Shape
    classes: int
    max_mults: float = math.inf
    board: Board | None = None

    def __post_init__(self) -> None:
        smallest = self.graph(self.smallest)
        if costs(smallest).mults > self.max_mults:
            raise BadInput(f"--max-mults is too low: the smallest network needs {costs(smallest).mults:,}")
        if self._excess(self.smallest) > 1:
            raise BadInput(f"images of {self.shape} are too large for this board; shrink them or use a deeper --net")

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum(self.template.channels).tolist()

    @cached_property
    def smallest(self) -> Genome:
        layers = [[SHAPES.index((1, 1))] + [REMOVED] * (count - 1) for count in self.template.channels]
        return np.concatenate([*layers, [_FEWEST_UNITS] * len(self.template.units)])

    def split(self, genome: Genome) -> tuple[list[Genome], Genome]:
        """Views of each convolution layer's genes, and of the dense genes."""
        *layers, units = np.split(genome, self._starts)
        return layers, units

    def graph(self, genome: Genome) -> Graph:
        layers, units = self.split(genome)
        kernels = [[SHAPES[gene] for gene in sorted(layer.tolist()) if gene != REMOVED] for layer in layers]
        return self.template.variant(self.shape, self.classes, kernels, units.tolist())

    def uniform(self, gene: int) -> Genome:
        return np.array([gene] * self._starts[-1] + list(self.template.units))

    def narrowed(self, first: Sequence[Kernel], later: Sequence[Kernel], width: float, dense_width: float) -> Genome:
        """The template's proportions in a few kernel shapes: at `width` times the widest that the limits allow."""

        def scaled(share: float) -> Genome:
            layers = []
            for index, count in enumerate(self.template.channels):
                genes = np.resize([SHAPES.index(kernel) for kernel in (later if index else first)], count)
                genes[math.ceil(share * count) :] = REMOVED
                layers.append(genes)
            return np.concatenate([*layers, [math.ceil(share * dense_width * units) for units in self.template.units]])

        shares = np.geomspace(1, 0.05, 60).tolist()
        return scaled(width * next((share for share in shares if self._excess(scaled(share)) <= 1), shares[-1]))

    def random(self, rng: Generator) -> Genome:
        """Sizes are spread evenly on a log scale, and each layer favours a few shapes."""
        layers = []
        for count in self.template.channels:
            genes = rng.choice(len(SHAPES), count, p=rng.dirichlet(_SHAPE_ODDS))
            genes[round(count * 8 ** -rng.random()) :] = REMOVED
            layers.append(genes)
        units = [round(most * 16 ** -rng.random()) for most in self.template.units]
        return np.concatenate([*layers, units])

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        child = parent.copy()
        layers, units = self.split(child)
        for genes in layers:
            redrawn = rng.random(len(genes)) < MUTATION_RATE * rng.random()
            # Even draws alone would pull every layer towards nine taps a kernel and few removed ones.
            pool = np.arange(REMOVED + 1) if rng.random() < 0.3 else np.append(genes, REMOVED)
            genes[redrawn] = rng.choice(pool, redrawn.sum())
            if rng.random() < MUTATION_RATE:
                genes[genes == rng.integers(REMOVED)] = rng.integers(REMOVED + 1)
        units[:] = np.rint(units * np.exp(rng.normal(0, 0.2, len(units))))
        return child

    def repair(self, genome: Genome, rng: Generator) -> Genome:
        """Shrinks random layers until the limits hold. Equal networks come out as equal genomes."""
        genome = genome.copy()
        layers, units = self.split(genome)
        units[:] = (np.rint(units / _FEWEST_UNITS) * _FEWEST_UNITS).clip(_FEWEST_UNITS, self.template.units)
        for genes in layers:
            if (genes == REMOVED).all():
                genes[0] = rng.integers(REMOVED)
        while (excess := self._excess(genome)) > 1:
            share = min(0.2, 1 - 1 / excess)
            part = rng.integers(len(layers) + len(units))
            if part < len(layers):
                _shrink(layers[part], share, rng)
            else:
                fewer = int(units[part - len(layers)] * (1 - share)) // _FEWEST_UNITS * _FEWEST_UNITS
                units[part - len(layers)] = max(_FEWEST_UNITS, fewer)
        for genes in layers:
            genes.sort()
        return genome

    def fits(self, genome: Genome) -> bool:
        """By the planner, which is too slow to ask about every child; `repair` counts only the weights."""
        return self.board is None or fits(self.graph(genome), C8F4.of, self.board)

    def _excess(self, genome: Genome) -> float:
        graph = self.graph(genome)
        bits = sum(weight_count(graph, layer) * C8F4.of(layer) for layer in graph.weighted())
        return max(costs(graph).mults / self.max_mults, bits / weight_room(self.board) if self.board else 0)


def _shrink(genes: Genome, share: float, rng: Generator) -> None:
    present = np.flatnonzero(genes != REMOVED)
    chosen = rng.choice(present, math.ceil(share * len(present)), replace=False)
    if len(present) > 1 and rng.random() < 0.6:
        genes[chosen] = REMOVED
        return
    for index in chosen:
        smaller = np.flatnonzero(_TAPS[genes[index]] > _TAPS)
        genes[index] = rng.choice(smaller) if len(smaller) else genes[index]
