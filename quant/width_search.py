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
from ..core.network import FloatNetwork
from ..core.system.progress import Progress, silent
from ..data.dataset import Dataset
from ..train.inference import float_scores
from ..train.operations import Compute
from .calibration import fewest_bits
from .judging import changed_steps, held_out_integers
from .layer import Method
from .models import Quantisation, calibrated, quantised_model
from .widths import Widths

_WIDEST = Widths(8, 8)
_NARROWEST_ACTIVATIONS = 3
_IMAGES = 500
_MOST_CANDIDATES = 31


def size_in_bits(graph: Graph, widths: Widths) -> int:
    """The weights, and one image's worth of what each layer reads."""
    layers = list(graph.weighted())
    read = sum(graph.source_shape(layer).size * widths.read_by(layer) for layer in layers if layer.inputs != (INPUT,))
    return read + sum(weight_count(graph, layer) * widths.of(layer) for layer in layers)


def smallest_model(
    floats: FloatNetwork, dataset: Dataset, seed: int, max_loss: float, how: Quantisation, progress: Progress = silent
) -> tuple[Model, Widths]:
    """`max_loss` is on validation data. Fine-tuning, if `how` asks for it, comes after the choice."""
    inputs, targets = dataset.validation
    in_float = dataset.measure(float_scores(floats, inputs), targets)
    front, found = [*_predicted_front(floats, dataset, seed, progress), _WIDEST], None
    plain = Quantisation(macs=how.macs)
    # Along the front the loss falls as the size grows, so a bisection finds the smallest that passes.
    low, high, lost = 0, len(front), 0.0
    while low < high:
        middle = (low + high) // 2
        progress(f"Trying {front[middle]}")
        model = quantised_model(floats, dataset, seed, replace(plain, widths=front[middle]))
        if (lost := dataset.metric.lost(in_float, model.origin.validated)) <= max_loss + 1e-9:
            found, high = model, middle
        else:
            low = middle + 1
    if not found:
        raise CheckFailed(f"even 8 bits lose {dataset.metric.loss_text(lost)} on validation data; raise --max-loss")
    if how.fine_tunes:
        found = quantised_model(floats, dataset, seed, replace(how, widths=front[high], method=plain.method), progress)
    return found, front[high]


def _predicted_front(floats: FloatNetwork, dataset: Dataset, seed: int, progress: Progress) -> list[Widths]:
    """Smallest first."""
    graph, layers = floats.graph, list(floats.graph.weighted())
    harm = _harm(floats, dataset, progress)
    lowest = np.array(
        [(fewest_bits(floats, layer), 8 if layer.inputs == (INPUT,) else _NARROWEST_ACTIVATIONS) for layer in layers]
    ).ravel()

    def widths(genes: Any) -> Widths:
        pairs = zip(layers, genes.astype(int).reshape(-1, 2).tolist(), strict=True)
        return replace(_WIDEST, layers=tuple((layer.name, *pair) for layer, pair in pairs if pair != [8, 8]))

    free = lowest < 8

    def all_genes(chosen: Any) -> Any:
        genes = np.full(len(lowest), 8)
        genes[free] = chosen
        return genes

    widest = size_in_bits(graph, _WIDEST)
    saved = widest - np.array([size_in_bits(graph, widths(8 - one)) for one in np.eye(len(lowest))])

    class Objectives(Problem):
        def _evaluate(self, x: Any, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            genes = np.array([all_genes(chosen) for chosen in x])
            divergence = harm[np.arange(len(lowest)), genes].sum(axis=1)
            out["F"] = np.log(np.column_stack([widest - (8 - genes) @ saved, divergence + 1e-4]))

    start = np.vstack(
        [
            np.arange(1, 9)[:, None].clip(lowest[free]),
            np.random.default_rng(seed).integers(lowest[free], 9, (56, free.sum())),
        ]
    )
    operators: dict[str, Any] = {
        "sampling": start,
        "crossover": UniformCrossover(),
        "mutation": PM(eta=3, vtype=float, repair=RoundingRepair()),
    }
    problem = Objectives(n_var=int(free.sum()), n_obj=2, xl=lowest[free], xu=8, vtype=int)
    result: Any = minimize(problem, NSGA2(64, **operators), ("n_gen", 60), seed=seed)
    order = np.unique(np.atleast_2d(result.F)[:, 0], return_index=True)[1]
    spread = np.unique(np.linspace(0, len(order) - 1, _MOST_CANDIDATES - 1).round().astype(int))
    return [widths(all_genes(chosen)) for chosen in np.atleast_2d(result.X)[order[spread]]]


def _harm(floats: FloatNetwork, dataset: Dataset, progress: Progress) -> np.ndarray:
    """Each layer's weights and then its operands, by bits: the divergence that narrowing them alone adds."""
    start = calibrated(floats, dataset, _WIDEST, Method(), progress=progress)
    held_out = held_out_integers(floats, start, dataset, dataset.validation.take(slice(_IMAGES)))
    layers, base = list(floats.graph.weighted()), held_out.judge({}).divergence
    harm = np.zeros((len(layers), 2, 9))
    for index, layer in enumerate(layers):
        progress("Measuring each layer", index / len(layers))
        step = next(step for step in held_out.program if step.layer == layer)
        for bits in (1, 2, 3, 4):
            narrow = {layer.name: start.quantisers[layer.name].round(bits, None).parameters}
            harm[index, 0, bits] = held_out.judge(changed_steps(floats, narrow)).divergence - base
        for bits in (3, 4) if layer.inputs != (INPUT,) else ():
            coarse = partial(_coarsened, held_out.program[step], 1 << 8 - bits)
            harm[index, 1, bits] = held_out.judge({step: coarse}).divergence - base
    harm = harm.clip(min=1e-5)
    # Above 4 bits the harm is too small to measure, and each further bit quarters the squared error.
    harm[..., 5:] = harm[..., 4:5] / 4.0 ** np.arange(1, 5)
    return harm.reshape(-1, 9)


def _coarsened(compute: Compute, unit: int, sources: Sequence[Tensor]) -> Tensor:
    return compute([(source / unit).round_().mul_(unit).clamp_(max=255) for source in sources])
