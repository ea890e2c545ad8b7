"""Scores changes to an integer network on held-out images, running only the layers that a change touches."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..core.costs import layer_mults
from ..core.graph import INPUT
from ..core.layers import Weighted
from ..core.network import FloatNetwork, Network, Parameters
from ..data.dataset import Samples
from ..train.inference import batch_size, float_scores
from ..train.operations import Compute, Step, Values, as_maps, run
from .integer_steps import SummingStep, integer_program

_STORED_VALUES = 1 << 26


class Fitness(NamedTuple):
    divergence: float
    """Kullback-Leibler, from the float network's class probabilities: smooth, and needing no labels."""
    accuracy: float


class HeldOut:
    def __init__(self, floats: FloatNetwork, network: Network, score_step: float, samples: Samples) -> None:
        """Takes as many of the samples as it can keep every layer's values for."""
        self.graph, self.score_step, self.program = network.graph, score_step, integer_program(network)
        stored = self.graph.input_shape.size + sum(self.graph.shapes[step.result].size for step in self.program)
        images, labels = samples.take(slice(max(16, _STORED_VALUES // stored)))
        self.labels, self.wanted = torch.tensor(labels), torch.tensor(float_scores(floats, images)).log_softmax(1)
        self.batches = [run(self.program, {INPUT: batch}) for batch in as_maps(images).split(batch_size(self.graph))]

    def step_of(self, name: str) -> Step:
        return next(step for step in self.program if name in (step.layer.name, step.result))

    def computes(self, changed: Mapping[str, Parameters]) -> dict[Step, Compute]:
        return {(step := self.step_of(name)): SummingStep(self.graph, step, each) for name, each in changed.items()}

    def fitness(self, changed: Mapping[Step, Compute]) -> Fitness:
        touched = self._touched(changed)
        return self._judge(torch.cat([run(touched, batch)[self.graph.output] for batch in self.batches]))

    def keep(self, changed: Mapping[Step, Compute]) -> None:
        touched = self._touched(changed)
        self.program |= changed
        self.batches: list[Values] = [run(touched, batch) for batch in self.batches]

    def mults(self, name: str) -> int:
        """What one `fitness` costs after a change to this layer."""
        step = self.step_of(name)
        layers = [each.layer for each in self._touched({step: self.program[step]})]
        return len(self.labels) * sum(layer_mults(self.graph, each) for each in layers if isinstance(each, Weighted))

    def _touched(self, changed: Mapping[Step, Compute]) -> dict[Step, Compute]:
        touched: dict[Step, Compute] = {}
        for step, compute in self.program.items():
            if step in changed or any(earlier.result in step.layer.inputs for earlier in touched):
                touched[step] = changed.get(step, compute)
        return touched

    def _judge(self, scores: Tensor) -> Fitness:
        found = (scores.flatten(1) * self.score_step).log_softmax(1)
        divergence = functional.kl_div(found, self.wanted, reduction="batchmean", log_target=True)
        return Fitness(float(divergence), float((scores.flatten(1).argmax(1) == self.labels).float().mean()))
