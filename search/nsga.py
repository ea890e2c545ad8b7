"""NSGA-II with mutation only, as in the thesis: each parent has one child, and pymoo picks the survivors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

from ..core.defaults import PUBLISHED_POPULATION
from .genome import Genome


def generations(
    start: Sequence[Genome],
    objectives: Callable[[Sequence[Genome]], ArrayLike],
    child_of: Callable[[Genome], Genome],
    rng: Generator,
    size: int = PUBLISHED_POPULATION,
) -> Iterator[list[Genome]]:
    """Yields the survivors of `start`, and then of each generation, without end. Every objective is minimised."""
    genomes = list(start)
    fitness = np.array(objectives(start), float)
    while True:
        everyone = Population.new(F=fitness, number=np.arange(len(genomes)))
        survivors = RankAndCrowding().do(Problem(), everyone, n_survive=size, random_state=rng).get("number")
        parents = [genomes[number] for number in survivors]
        yield parents
        children = [child_of(parent) for parent in parents]
        genomes = parents + children
        fitness = np.vstack([fitness[survivors], np.array(objectives(children), float)])
