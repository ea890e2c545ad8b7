"""The elitist evolution strategy over bins: as the thesis has it, and as a last polish of the default."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..core.network import FloatNetwork, Network, Parameters
from ..core.system.progress import Progress
from ..data.dataset import Samples
from .bins import Genes, at_width, binned, uniform_genes
from .calibration import Calibrated
from .held_out import HeldOut

Genome = dict[str, Genes]
"""By `LAYER.weights` and `LAYER.bias`."""

MUTATION_RATE = 0.1
_WIDEST_POLISHED = 4  # above this, a bin is too narrow for its edges to matter
_POLISH_MULTS = 2e11
_POLISH_CHILDREN = 48
_POLISH_IMAGES = 1000
_NUDGE = 0.02


@dataclass(frozen=True)
class Strategy:
    """The settings of the thesis's chapter 6."""

    population: int = 10
    generations: int = 200
    deadline: float = math.inf
    """A `time.monotonic()`."""
    warm_start: Mapping[str, Iterable[float]] | None = None


def thesis_bins(
    floats: FloatNetwork, start: Calibrated, samples: Samples, strategy: Strategy, rng: Generator, progress: Progress
) -> tuple[Network, Genome]:
    """Every layer's weights and biases at once, from random genes, judged by accuracy."""
    held_out, even = HeldOut(floats, start.network, start.score_step, samples), _even_genome(start, 8)

    def accuracy(genome: Genome) -> float:
        return held_out.fitness(held_out.computes(_decode(start, genome))).accuracy

    def mutant(parent: Genome, rate: float) -> Genome:
        return {
            key: np.where(rng.random(len(genes)) < rate, rng.random(len(genes)), genes) for key, genes in parent.items()
        }

    first = [mutant(even, 1) for _ in range(strategy.population)]
    if strategy.warm_start:
        earlier = {key: np.array(list(genes)) for key, genes in strategy.warm_start.items()}
        first[0] = even | {key: at_width(earlier[key], len(even[key]).bit_length()) for key in even.keys() & earlier}
    best, began = _fittest(first, accuracy), time.monotonic()
    for generation in range(strategy.generations):
        if (spent := (time.monotonic() - began) / max(strategy.deadline - began, 1e-9)) >= 1:
            break
        progress("Evolving the bins", max(spent, generation / strategy.generations))
        child = _fittest((mutant(best[1], MUTATION_RATE) for _ in range(strategy.population)), accuracy)
        best = max(child, best, key=lambda each: each[0])
    return start.network.with_parameters(_decode(start, best[1])), best[1]


def polished_bins(
    floats: FloatNetwork, start: Calibrated, samples: Samples, rng: Generator, progress: Progress
) -> tuple[Network, Genome]:
    """Nudges one narrow layer's bins at a time on half of the samples; the other half decides whether they stay."""
    even = {key: genes for key, genes in _even_genome(start, _WIDEST_POLISHED).items() if key.endswith(".weights")}
    if not even or len(samples.targets) < 2:
        return start.network, {}
    fitting = samples.take(slice(0, 2 * _POLISH_IMAGES, 2))
    held_out, genome = HeldOut(floats, start.network, start.score_step, fitting), {}
    least = held_out.fitness({}).divergence
    for index, (key, genes) in enumerate(even.items()):
        progress("Evolving the bins", index / len(even))
        for _ in range(min(_POLISH_CHILDREN, int(_POLISH_MULTS / len(even) / held_out.mults(key.split(".")[0])))):
            child = {
                key: (genome.get(key, genes) + rng.normal(0, _NUDGE / math.sqrt(len(genes)), len(genes))).clip(0, 1)
            }
            changed = held_out.computes(_decode(start, child))
            if (divergence := held_out.fitness(changed).divergence) < least:
                least, genome = divergence, genome | child
                held_out.keep(changed)
    if genome:
        held_out, evolved = (
            HeldOut(floats, start.network, start.score_step, samples.take(slice(1, None, 2))),
            _decode(start, genome),
        )
        before, after = held_out.fitness({}), held_out.fitness(held_out.computes(evolved))
        if after.divergence < before.divergence and after.accuracy >= before.accuracy:
            return start.network.with_parameters(evolved), genome
    return start.network, {}


def _fittest(genomes: Iterable[Genome], fitness: Callable[[Genome], float]) -> tuple[float, Genome]:
    return max(((fitness(genome), genome) for genome in genomes), key=lambda each: each[0])


def _even_genome(start: Calibrated, widest: int) -> Genome:
    genome = {}
    for layer in start.network.graph.weighted():
        numbers = start.network.parameters[layer.name]
        for part, bits in (("weights", numbers.weight_bits), ("bias", numbers.bias_bits)):
            if bits and bits <= widest:
                genome[f"{layer.name}.{part}"] = uniform_genes(bits)
    return genome


def _decode(start: Calibrated, genome: Genome) -> dict[str, Parameters]:
    decoded = {}
    for name in dict.fromkeys(key.split(".")[0] for key in genome):
        (numbers, weights, bias), quantiser = start.rounded[name], start.quantisers[name]
        whole = binned(weights, genome[f"{name}.weights"]) * quantiser.masks
        if f"{name}.bias" in genome:
            whole_bias = binned(bias, genome[f"{name}.bias"]).astype(np.int64) << numbers.bias_shift
        elif numbers.bias_bits:
            whole_bias = numbers.bias
        else:
            whole_bias = np.rint(quantiser.bias_for(whole, np.ldexp(numbers.multiplier, -numbers.shift)))
        decoded[name] = replace(numbers, weights=whole.reshape(numbers.weights.shape), bias=whole_bias)
    return decoded
