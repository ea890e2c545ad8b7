"""pymoo's NSGA-II over the genome, with mutation only, against the surrogate's loss and the multiplications."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem

from ..core.costs import costs
from .genome import Genome, Space
from .surrogate import Surrogate

POPULATION = 25


class _Clone(Crossover):
    """pymoo's NoCrossover hands on the parents themselves, and mutation would then change them in place."""

    def _do(self, problem: Problem, X: Any, *args: Any, **kwargs: Any) -> Any:
        return X.copy()


def predicted_front(
    space: Space, surrogate: Surrogate, start: Sequence[Genome], rng: Generator, *, generations: int, caution: float
) -> list[Genome]:
    """The genomes that no other beats on both objectives, cheapest first."""

    class Objectives(Problem):
        def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            graphs = [space.graph(genome) for genome in x.astype(np.int64)]
            out["F"] = np.column_stack([[costs(graph).mults for graph in graphs], surrogate.loss(graphs, caution)])

    class Redraw(Mutation):
        def _do(self, problem: Problem, X: Any, *args: Any, **kwargs: Any) -> Any:
            return np.array([space.repair(space.mutate(genome, rng), rng) for genome in X.astype(np.int64)])

    operators: dict[str, Any] = {"sampling": np.array(start), "crossover": _Clone(1, 1, prob=1.0), "mutation": Redraw()}
    algorithm = NSGA2(POPULATION, eliminate_duplicates=False, **operators)
    problem = Objectives(n_var=len(start[0]), n_obj=2)
    algorithm.setup(problem, termination=("n_gen", generations), seed=int(rng.integers(1 << 31)))
    result = algorithm.run()
    _, cheapest_first = np.unique(result.F[:, 0], return_index=True)
    return list(result.X[cheapest_first].astype(np.int64))
