"""Finds each layer's widths: NSGA-II on what each narrowing costs by itself, then whole quantisations of its front."""

from dataclasses import replace
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.optimize import minimize

from ..core.costs import weight_count
from ..core.errors import CheckFailed
from ..core.graph import INPUT, Graph
from ..core.model import Model
from ..core.network import FloatNetwork, Integers
from ..core.system.progress import Progress, silent
from ..data.dataset import Dataset
from .harm import Harm
from .layer import Method
from .losses import Loss
from .models import Quantisation, Quantiser
from .widths import MAX_BITS, WIDEST, Widths

_HARMLESS = 1e-4  # the search need not tell smaller divergences apart
_POPULATION = 64
_GENERATIONS = 60
_MOST_CANDIDATES = 31  # five bisections choose among them


def size_in_bits(graph: Graph, widths: Widths) -> int:
    """The weights, and one sample's worth of what each layer reads."""
    layers = list(graph.weighted())
    read = sum(graph.source_shape(layer).size * widths.read_by(layer) for layer in layers if layer.inputs != (INPUT,))
    return read + sum(weight_count(graph, layer) * widths.of(layer) for layer in layers)


def smallest_model(
    floats: FloatNetwork, dataset: Dataset, seed: int, max_loss: float, how: Quantisation, progress: Progress = silent
) -> tuple[Model, Widths]:
    """Every output stays within `max_loss`. Fine-tuning, if `how` asks for it, comes after the choice."""
    quantiser = Quantiser(floats, dataset, seed, progress)

    def loss_of(model: Model) -> Loss:
        return quantiser.meter.of_network(model.network, model.score_step)

    front = [*(widths for widths in _predicted_front(quantiser) if widths != WIDEST), WIDEST]
    found = None
    # Along the front the loss falls as the size grows, so a bisection finds the smallest that passes.
    low, high = 0, len(front)
    while low < high:
        middle = (low + high) // 2
        progress(f"Trying {front[middle]}")
        model = quantiser.model(Quantisation(front[middle], macs=how.macs))
        loss = loss_of(model)
        is_last_resort = front[middle] is WIDEST
        if loss.is_safely_within(max_loss) or (is_last_resort and loss.is_within(max_loss)):
            found = model
            high = middle
        elif is_last_resort:
            raise _failure(quantiser, loss)
        else:
            low = middle + 1
    assert found
    if how.fine_tunes:
        tuned = quantiser.model(replace(how, widths=front[high], method=Method()))
        found = tuned if loss_of(tuned).is_within(max_loss) else found
    return found, front[high]


def _failure(quantiser: Quantiser, loss: Loss) -> CheckFailed:
    _, place = quantiser.place_of_loss(Quantisation(WIDEST))
    return CheckFailed(f"even 8 bits lose {loss.text()}, most of it in {place}; raise --max-loss")


def _predicted_front(quantiser: Quantiser) -> list[Widths]:
    """The widths that no others beat in both size and summed harm, smallest first."""
    harm = quantiser.harm
    problem = _WidthProblem(harm)
    lowest = harm.lowest[problem.is_free]
    uniform = np.arange(1, MAX_BITS + 1)[:, None].clip(lowest)
    rng = np.random.default_rng(quantiser.seed)
    drawn = rng.integers(lowest, MAX_BITS + 1, (_POPULATION - len(uniform), len(lowest)))
    operators: dict[str, Any] = {
        "sampling": np.vstack([uniform, drawn]),
        "crossover": UniformCrossover(),
        "mutation": PM(eta=3, vtype=float, repair=RoundingRepair()),
    }
    result: Any = minimize(problem, NSGA2(_POPULATION, **operators), ("n_gen", _GENERATIONS), seed=quantiser.seed)
    _, by_size = np.unique(np.atleast_2d(result.F)[:, 0], return_index=True)
    spread = np.unique(np.linspace(0, len(by_size) - 1, _MOST_CANDIDATES - 1).round().astype(int))
    return [harm.widths(problem.all_genes(chosen)) for chosen in np.atleast_2d(result.X)[by_size[spread]]]


class _WidthProblem(Problem):
    """Only the genes that can be narrowed are searched."""

    def __init__(self, harm: Harm) -> None:
        self.harm = harm
        self.is_free = harm.lowest < MAX_BITS
        self.widest_size = size_in_bits(harm.graph, WIDEST)
        one_bit_less = MAX_BITS - np.eye(len(harm.lowest), dtype=np.int64)
        sizes = [size_in_bits(harm.graph, harm.widths(genes)) for genes in one_bit_less]
        self.saved_per_bit = self.widest_size - np.array(sizes)
        super().__init__(n_var=int(self.is_free.sum()), n_obj=2, xl=harm.lowest[self.is_free], xu=MAX_BITS, vtype=int)

    def all_genes(self, chosen: Integers) -> Integers:
        genes = np.full(len(self.is_free), MAX_BITS)
        genes[self.is_free] = chosen
        return genes

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        genes = np.array([self.all_genes(chosen) for chosen in x])
        size = self.widest_size - (MAX_BITS - genes) @ self.saved_per_bit
        out["F"] = np.log(np.column_stack([size, self.harm.of(genes) + _HARMLESS]))
