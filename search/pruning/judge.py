"""Runs pruned networks on held-out inputs, from the first layer that pruning touches."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...core.costs import layer_mults
from ...core.graph import INPUT
from ...core.network import Codes, FloatNetwork
from ...data.dataset import Samples
from ...train.inference import batch_size, float_program
from ...train.operations import as_maps, run
from .groups import Group

_MULTS = 2e10
_FEWEST_IMAGES = 1000


class Verdict(NamedTuple):
    accuracy: float
    divergence: float
    """Kullback-Leibler, from the unpruned network."""
    expected_loss: float
    """The accuracy lost if the unpruned network's probabilities are right: far less noisy than the measured one."""


def blended(samples: Samples, count: int, rng: Generator) -> Codes:
    """The samples, then more up to `count`: each moved along the line to another of its class, and a little to any."""
    images, labels = samples
    if len(images) >= count:
        return images[:count]
    first, order = rng.integers(len(images), size=count - len(images)), np.argsort(labels, kind="stable")
    starts, ends = (np.searchsorted(labels[order], labels[first], side) for side in ("left", "right"))
    base = images[first].astype(np.float32)
    made = base.copy()
    for others, reach in ((order[rng.integers(starts, ends)], 0.6), (rng.integers(len(images), size=len(first)), 0.15)):
        made += rng.uniform(-reach, reach, (len(first), 1, 1, 1)).astype(np.float32) * (images[others] - base)
    return np.concatenate([images, np.rint(made).clip(0, 255).astype(np.uint8)])


def values_of(network: FloatNetwork, images: Codes, names: Collection[str]) -> dict[str, Tensor]:
    program = float_program(network)
    last = max((index for index, step in enumerate(program) if step.result in names), default=-1)
    program, parts = dict(list(program.items())[: last + 1]), {name: list[Tensor]() for name in names}
    for batch in torch.tensor(images).split(batch_size(network.graph)):
        values = run(program, {INPUT: as_maps(batch)})
        for name in names:
            parts[name].append(values[name])
    return {name: torch.cat(parts.pop(name)) for name in names}


class Judge:
    def __init__(self, network: FloatNetwork, groups: Sequence[Group], samples: Samples, rng: Generator) -> None:
        graph, steps = network.graph, list(float_program(network))
        self.first = min(index for index, step in enumerate(steps) for group in groups if step.layer in group.members)
        later = steps[self.first :]
        mults = sum(
            layer_mults(graph, layer) for layer in graph.weighted() if any(layer == step.layer for step in later)
        )
        samples = samples.take(slice(max(_FEWEST_IMAGES, int(_MULTS / mults))))
        self.images, self.labels = (
            blended(samples, max(_FEWEST_IMAGES, len(samples.targets)), rng),
            torch.tensor(samples.targets),
        )
        needed = {name for step in later for name in step.layer.inputs} - {step.result for step in later}
        self.values = values_of(network, self.images, needed)
        self.wanted = self._scores(network).log_softmax(1)
        self.unpruned = self(network)

    def __call__(self, network: FloatNetwork) -> Verdict:
        found, probabilities = self._scores(network).log_softmax(1), self.wanted.exp()
        classes = found.argmax(1)
        return Verdict(
            float((classes[: len(self.labels)] == self.labels).double().mean()),
            float((probabilities * (self.wanted - found)).sum(1).mean()),
            float((probabilities.amax(1) - probabilities.gather(1, classes[:, None])[:, 0]).mean()),
        )

    def _scores(self, network: FloatNetwork) -> Tensor:
        program, size = dict(list(float_program(network).items())[self.first :]), batch_size(network.graph)
        batches = (
            {name: values[start : start + size] for name, values in self.values.items()}
            for start in range(0, len(self.images), size)
        )
        return torch.cat([run(program, batch)[network.graph.output].flatten(1) for batch in batches])
