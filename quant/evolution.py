"""The elitist evolution strategy over bins, from chapter 6 of Wang's thesis."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..core.defaults import BINS_GENERATIONS, BINS_POPULATION
from ..core.network import FloatNetwork, Network, Parameters
from ..core.system.progress import Progress
from ..data.dataset import Dataset
from .bins import Genes, at_width, binned, uniform_genes
from .calibration import Calibrated
from .judging import changed_steps, held_out_integers

Genome = dict[str, Genes]
"""By `LAYER.weights` and `LAYER.bias`."""

MUTATION_RATE = 0.1


@dataclass(frozen=True)
class Strategy:
    """The settings of the thesis's chapter 6."""

    population: int = BINS_POPULATION
    generations: int = BINS_GENERATIONS
    deadline: float = math.inf
    """A `time.monotonic()`."""
    warm_start: Mapping[str, Iterable[float]] | None = None


class _Individual(NamedTuple):
    fitness: float
    genome: Genome


def thesis_bins(
    floats: FloatNetwork, start: Calibrated, dataset: Dataset, strategy: Strategy, rng: Generator, progress: Progress
) -> tuple[Network, Genome]:
    """Every layer's weights and biases at once, from random genes, judged by the task's metric."""
    held_out = held_out_integers(floats, start, dataset, dataset.validation)
    even = _even_genome(start)

    def merit(genome: Genome) -> float:
        verdict = held_out.judge(changed_steps(floats, _decode(start, genome)))
        # The metric knows only the first output.
        return -verdict.expected_loss if len(dataset.task.outputs) > 1 else dataset.metric.merit(verdict.measured)

    def mutant(parent: Genome, rate: float) -> Genome:
        return {
            key: np.where(rng.random(len(genes)) < rate, rng.random(len(genes)), genes) for key, genes in parent.items()
        }

    first = [mutant(even, 1) for _ in range(strategy.population)]
    if strategy.warm_start:
        earlier = {key: np.array(list(genes)) for key, genes in strategy.warm_start.items()}
        first[0] = even | {key: at_width(earlier[key], len(even[key]).bit_length()) for key in even.keys() & earlier}
    best = _fittest(first, merit)
    began = time.monotonic()
    for generation in range(strategy.generations):
        if (spent := (time.monotonic() - began) / max(strategy.deadline - began, 1e-9)) >= 1:
            break
        progress("Evolving the bins", max(spent, generation / strategy.generations))
        child = _fittest((mutant(best.genome, MUTATION_RATE) for _ in range(strategy.population)), merit)
        best = child if child.fitness >= best.fitness else best
    return start.network.with_parameters(_decode(start, best.genome)), best.genome


def _fittest(genomes: Iterable[Genome], fitness: Callable[[Genome], float]) -> _Individual:
    return max((_Individual(fitness(genome), genome) for genome in genomes), key=lambda each: each.fitness)


def _even_genome(start: Calibrated) -> Genome:
    genome = {}
    for layer in start.network.graph.weighted():
        numbers = start.network.parameters[layer.name]
        for part, bits in (("weights", numbers.weight_bits), ("bias", numbers.bias_bits)):
            if bits:
                genome[f"{layer.name}.{part}"] = uniform_genes(bits)
    return genome


def _decode(start: Calibrated, genome: Genome) -> dict[str, Parameters]:
    decoded = {}
    for name in dict.fromkeys(key.split(".")[0] for key in genome):
        numbers, weights, bias = start.rounded[name]
        quantiser = start.quantisers[name]
        whole = binned(weights, genome[f"{name}.weights"]) * quantiser.masks
        if f"{name}.bias" in genome:
            whole_bias = binned(bias, genome[f"{name}.bias"]).astype(np.int64) << numbers.bias_shift
        elif numbers.bias_bits:
            whole_bias = numbers.bias
        else:
            whole_bias = np.rint(quantiser.bias_for(whole, np.ldexp(numbers.multiplier, -numbers.shift)))
        decoded[name] = replace(numbers, weights=quantiser.laid_out(whole), bias=whole_bias)
    return decoded
