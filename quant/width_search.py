"""Finds each layer's widths: NSGA-II on what each narrowing costs by itself, then whole quantisations of its front."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.optimize import minimize
from torch import Tensor

from ..core.costs import weight_count
from ..core.errors import CheckFailed
from ..core.graph import INPUT, Graph
from ..core.model import Model
from ..core.network import FloatNetwork, Integers
from ..core.system.progress import Progress, silent
from ..data.dataset import Dataset
from ..train.operations import Compute
from .calibration import fewest_bits
from .diagnosis import culprit, place_text
from .judging import changed_steps, held_out_integers
from .layer import Method
from .losses import Loss
from .models import Quantisation, Quantiser
from .rounding import Floats
from .widths import MAX_BITS, WIDEST, LayerWidths, Widths

_WEIGHTS, _OPERANDS = range(2)
"""Each layer has these two genes."""
_NARROWEST_ACTIVATIONS = 3
_WIDEST_MEASURED = 4  # above this the harm is too small to measure, and each further bit quarters the squared error
_LEAST_HARM = 1e-5
_HARMLESS = 1e-4  # the search need not tell smaller divergences apart
_SAMPLES = 500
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
    widest = quantiser.calibrated(WIDEST, Method())
    place = place_text(culprit(widest, quantiser.meter), widest, quantiser.meter)
    return CheckFailed(f"even 8 bits lose {loss.text()}, most of it in {place}; raise --max-loss")


def _predicted_front(quantiser: Quantiser) -> list[Widths]:
    """The widths that no others beat in both size and summed harm, smallest first."""
    problem = _WidthProblem(quantiser.floats, _harm(quantiser))
    lowest = problem.lowest[problem.is_free]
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
    return [problem.widths(problem.all_genes(chosen)) for chosen in np.atleast_2d(result.X)[by_size[spread]]]


class _WidthProblem(Problem):
    """The genes are bits, two for each layer. Only those that can be narrowed are searched."""

    def __init__(self, floats: FloatNetwork, harm: Floats) -> None:
        self.harm = harm
        self.layers = list(floats.graph.weighted())
        lowest = [
            (fewest_bits(floats, layer), MAX_BITS if layer.inputs == (INPUT,) else _NARROWEST_ACTIVATIONS)
            for layer in self.layers
        ]
        self.lowest = np.array(lowest).ravel()
        self.is_free = self.lowest < MAX_BITS
        self.widest_size = size_in_bits(floats.graph, WIDEST)
        one_bit_less = MAX_BITS - np.eye(len(self.lowest), dtype=np.int64)
        sizes = [size_in_bits(floats.graph, self.widths(genes)) for genes in one_bit_less]
        self.saved_per_bit = self.widest_size - np.array(sizes)
        super().__init__(n_var=int(self.is_free.sum()), n_obj=2, xl=self.lowest[self.is_free], xu=MAX_BITS, vtype=int)

    def all_genes(self, chosen: Integers) -> Integers:
        genes = np.full(len(self.lowest), MAX_BITS)
        genes[self.is_free] = chosen
        return genes

    def widths(self, genes: Integers) -> Widths:
        pairs = zip(self.layers, genes.reshape(-1, 2).tolist(), strict=True)
        narrowed = (LayerWidths(layer.name, *pair) for layer, pair in pairs if min(pair) < MAX_BITS)
        return replace(WIDEST, layers=tuple(narrowed))

    def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        genes = np.array([self.all_genes(chosen) for chosen in x])
        size = self.widest_size - (MAX_BITS - genes) @ self.saved_per_bit
        divergence = self.harm[np.arange(len(self.lowest)), genes].sum(axis=1)
        out["F"] = np.log(np.column_stack([size, divergence + _HARMLESS]))


def _harm(quantiser: Quantiser) -> Floats:
    """For each gene and each number of bits, the divergence that narrowing it alone adds."""
    floats = quantiser.floats
    start = quantiser.calibrated(WIDEST, Method())
    held_out = held_out_integers(floats, start, quantiser.dataset, quantiser.dataset.validation.take(slice(_SAMPLES)))
    base = held_out.judge({}).divergence
    layers = list(floats.graph.weighted())
    harm = np.zeros((len(layers), 2, MAX_BITS + 1))
    for index, layer in enumerate(layers):
        quantiser.progress("Measuring each layer", index / len(layers))
        for bits in range(1, _WIDEST_MEASURED + 1):
            narrow = {layer.name: start.quantisers[layer.name].round(bits, None).parameters}
            harm[index, _WEIGHTS, bits] = held_out.judge(changed_steps(floats, narrow)).divergence - base
        if layer.inputs == (INPUT,):
            continue
        step = next(step for step in held_out.program if step.layer == layer)
        for bits in range(_NARROWEST_ACTIVATIONS, _WIDEST_MEASURED + 1):
            coarse = partial(_coarsened, held_out.program[step], 1 << MAX_BITS - bits)
            harm[index, _OPERANDS, bits] = held_out.judge({step: coarse}).divergence - base
    harm = harm.clip(min=_LEAST_HARM)
    further_bits = np.arange(1, MAX_BITS - _WIDEST_MEASURED + 1)
    harm[..., _WIDEST_MEASURED + 1 :] = harm[..., _WIDEST_MEASURED, None] / 4.0**further_bits
    return harm.reshape(-1, MAX_BITS + 1)


def _coarsened(compute: Compute, unit: int, sources: Sequence[Tensor]) -> Tensor:
    """Runs a step on operands that are rounded to multiples of `unit`."""
    return compute([(source / unit).round_().mul_(unit).clamp_(max=(1 << MAX_BITS) - 1) for source in sources])
