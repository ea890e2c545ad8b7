"""NSGA-II with mutation only, as in the thesis: each parent has one child, and pymoo picks the survivors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

from .genome import Genome

POPULATION = 25


def generations(
    start: Sequence[Genome],
    objectives: Callable[[Sequence[Genome]], ArrayLike],
    mutate: Callable[[Genome], Genome],
    rng: Generator,
    size: int = POPULATION,
) -> Iterator[list[Genome]]:
    """Yields the survivors of `start`, and then of each generation, without end. Every objective is minimised."""
    genomes, scores = list(start), np.array(objectives(start), float)
    while True:
        everyone = Population.new(F=scores, number=np.arange(len(genomes)))
        survivors = RankAndCrowding().do(Problem(), everyone, n_survive=size, random_state=rng).get("number")
        genomes, scores = [genomes[number] for number in survivors], scores[survivors]
        yield genomes
        children = [mutate(parent) for parent in genomes]
        genomes, scores = genomes + children, np.vstack([scores, np.array(objectives(children), float)])
