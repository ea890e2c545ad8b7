"""Runs pruned networks on held-out inputs, from the first layer that pruning touches."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...core.costs import layer_mults
from ...core.encoding import FULL_SCALE, Scaled
from ...core.graph import INPUT
from ...core.network import FloatNetwork
from ...core.tasks import Task
from ...data import Dataset, Samples
from ...train.held_out import HeldOut, Verdict
from ...train.inference import batch_size, float_program
from ...train.operations import as_maps, run
from .groups import Group

_MULTS = 2e10
_FEWEST_IMAGES = 1000


def blended(samples: Samples, task: Task, count: int, rng: Generator) -> Scaled:
    """The samples, then more up to `count`: each moved along the line to another of its class, and a little to any."""
    images, labels = samples.inputs, task.strata(samples.targets)
    if len(images) >= count:
        return images[:count]
    first, order = rng.integers(len(images), size=count - len(images)), np.argsort(labels, kind="stable")
    starts, ends = (np.searchsorted(labels[order], labels[first], side) for side in ("left", "right"))
    base = images[first].astype(np.float32)
    made = base.copy()
    for others, reach in ((order[rng.integers(starts, ends)], 0.6), (rng.integers(len(images), size=len(first)), 0.15)):
        made += rng.uniform(-reach, reach, (len(first), 1, 1, 1)).astype(np.float32) * (images[others] - base)
    made = np.rint(made) if images.dtype == np.uint8 else made
    return np.concatenate([images, made.clip(0, FULL_SCALE).astype(images.dtype)])


def values_of(network: FloatNetwork, images: Scaled, names: Collection[str]) -> dict[str, Tensor]:
    program = float_program(network)
    last = max((index for index, step in enumerate(program) if step.result in names), default=-1)
    program, parts = dict(list(program.items())[: last + 1]), {name: list[Tensor]() for name in names}
    for batch in torch.tensor(images).split(batch_size(network.graph)):
        values = run(program, {INPUT: as_maps(batch)})
        for name in names:
            parts[name].append(values[name])
    return {name: torch.cat(parts.pop(name)) for name in names}


class PruningJudge:
    """Judges pruned copies of `network` on validation data, from the first layer that `groups` touch."""

    def __init__(self, network: FloatNetwork, groups: Sequence[Group], dataset: Dataset, rng: Generator) -> None:
        graph, program = network.graph, float_program(network)
        self._first = min(
            index for index, step in enumerate(program) for group in groups if step.layer in group.members
        )
        later = list(program)[self._first :]
        mults = sum(
            layer_mults(graph, layer) for layer in graph.weighted() if any(layer == step.layer for step in later)
        )
        samples = dataset.validation.take(slice(max(_FEWEST_IMAGES, int(_MULTS / mults))))
        self.inputs = blended(samples, dataset.task, max(_FEWEST_IMAGES, len(samples.targets)), rng)
        needed = {name for step in later for name in step.layer.inputs} - {step.result for step in later}
        self._held_out = HeldOut(dataset, network, self.inputs, samples.targets, program, kept=needed)
        self.task, self.metric = dataset.task, dataset.metric

    def __call__(self, network: FloatNetwork) -> Verdict:
        return self._held_out.judge(dict(list(float_program(network).items())[self._first :]))
