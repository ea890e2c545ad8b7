"""Dense nets for a table, with or without a first layer of bins."""

from dataclasses import replace

from numpy.random import Generator

from ...core.graph import Graph
from ...train.binning import binning_layers
from ...train.templates import chained
from ..genome import Genome
from .open import OpenSpace

_BINS_PER_COLUMN = [0, 0, 6, 12, 12, 20]  # a repeated entry has double odds
_REBINNING_RATE = 0.2


class BinnedSpace(OpenSpace):
    def graph(self, genome: Genome) -> Graph:
        return chained(self.input_shape, binning_layers(self.input_shape, genome.bins), genome.units, self.score_count)

    def sketch(self, rng: Generator) -> Genome:
        return _rebinned(super().sketch(rng), rng)

    def sized(self, genome: Genome, cost: float, rng: Generator) -> Genome:
        """Takes fewer bins if even the narrowest layers after them would cost too much."""
        while genome.bins and self.cost(self.scaled(genome, 0)) > min(cost, self.limits.ceiling):
            genome = replace(genome, bins=max(count for count in _BINS_PER_COLUMN if count < genome.bins))
        return super().sized(genome, cost, rng)

    def mutate(self, parent: Genome, rng: Generator) -> Genome:
        if rng.random() < _REBINNING_RATE:
            return self.sized(_rebinned(parent, rng), self.cost(parent), rng)
        return super().mutate(parent, rng)


def _rebinned(genome: Genome, rng: Generator) -> Genome:
    return replace(genome, bins=int(rng.choice(_BINS_PER_COLUMN)))
