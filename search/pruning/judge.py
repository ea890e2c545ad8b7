"""Runs pruned networks on held-out inputs, from the first layer that pruning touches."""

from collections.abc import Collection, Sequence

import torch
from numpy.random import Generator
from torch import Tensor

from ...core.costs import layer_mults
from ...core.encoding import Scaled
from ...core.graph import INPUT
from ...core.layers import Weighted
from ...core.network import FloatNetwork
from ...data import Dataset
from ...quant.probes import with_probes
from ...train.held_out import HeldOut, Verdict
from ...train.inference import batch_size, float_program
from ...train.operations import as_maps, run
from .groups import Group

_MULTS = 2e10  # for judging one network
_FEWEST_SAMPLES = 1000


def values_of(network: FloatNetwork, inputs: Scaled, names: Collection[str]) -> dict[str, Tensor]:
    """The named layers' outputs. The layers behind them are not run."""
    program = float_program(network)
    last = max((index for index, step in enumerate(program) if step.result in names), default=-1)
    program = dict(list(program.items())[: last + 1])
    parts = {name: list[Tensor]() for name in names}
    for batch in torch.tensor(inputs).split(batch_size(network.graph)):
        values = run(program, {INPUT: as_maps(batch)})
        for name in names:
            parts[name].append(values[name])
    return {name: torch.cat(parts.pop(name)) for name in names}


class PruningJudge:
    """Judges pruned copies of `network` on validation data, from the first layer that `groups` touch."""

    def __init__(self, network: FloatNetwork, groups: Sequence[Group], dataset: Dataset, rng: Generator) -> None:
        self.task = dataset.task
        self.metric = dataset.metric
        program = float_program(network)
        members = [layer for group in groups for layer in group.members]
        self._first = next(index for index, step in enumerate(program) if step.layer in members)
        later = list(program)[self._first :]
        mults = sum(layer_mults(network.graph, step.layer) for step in later if isinstance(step.layer, Weighted))
        samples = dataset.validation.take(slice(max(_FEWEST_SAMPLES, int(_MULTS / mults))))
        self.inputs = with_probes(samples, dataset, rng)
        needed = {name for step in later for name in step.layer.inputs} - {step.result for step in later}
        self._held_out = HeldOut(dataset, network, self.inputs, samples.targets, program, kept=needed)

    def __call__(self, network: FloatNetwork) -> Verdict:
        return self._held_out.judge(dict(list(float_program(network).items())[self._first :]))
