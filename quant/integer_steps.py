"""The golden model's arithmetic in torch, but for float32's rounding. Gradients pass as if nothing were rounded."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor
from torch.nn import functional

from ..core.graph import Graph
from ..core.layers import Lookup, MaxPool, Summing
from ..core.network import Integers, Interval, Network, Parameters
from ..train.inference import tensor_or_none
from ..train.operations import Compute, Step, max_pool, multiply, steps, without_weights


class SummingStep:
    def __init__(self, graph: Graph, step: Step, numbers: Parameters) -> None:
        assert isinstance(step.layer, Summing)
        self.graph, self.step, self.numbers = graph, step, numbers
        self.outputs = Interval.of_width(numbers.output_bits, signed=not step.layer.relu)
        self.weights, self.bias = torch.tensor(numbers.weights).float(), torch.tensor(numbers.bias).float()
        self.pad, self.residues = tensor_or_none(numbers.pad), torch.tensor(numbers.mac.residue_table()).float()
        self.rescale = torch.tensor(np.ldexp(numbers.multiplier, -numbers.shift)).float()

    def __call__(self, sources: Sequence[Tensor]) -> Tensor:
        return self.using(sources, self.weights, self.bias)

    def using(self, sources: Sequence[Tensor], weights: Tensor, bias: Tensor) -> Tensor:
        if not self.numbers.mac.stages:
            sums = multiply(self.graph, self.step, sources, weights, self.pad)
        else:
            alone, residue = self.step._replace(pool=None), lambda values: self.residues[values.detach().long()]
            sums = multiply(self.graph, alone, sources, weights, self.pad)
            pad = None if self.pad is None else residue(self.pad)
            sums = sums - multiply(self.graph, alone, [residue(sources[0])], residue(weights), pad)
            sums = max_pool(self.step.pool, sums) if self.step.pool else sums
        scaled = torch.addcmul((bias * self.rescale)[:, None, None], sums, self.rescale[:, None, None])
        return rounded(functional.hardtanh(scaled, *self.outputs, inplace=True))


class TableStep:
    def __init__(self, table: Integers, inputs: Interval) -> None:
        self.low, self.table = inputs.low, torch.tensor(table).float()
        self.slopes = torch.tensor(uniform_filter1d(np.gradient(table), 5)).float()

    def __call__(self, sources: Sequence[Tensor]) -> Tensor:
        source, index = sources[0], sources[0].detach().long() - self.low
        entries = self.table[index]
        return entries + (source - source.detach()) * self.slopes[index] if source.requires_grad else entries


def integer_program(network: Network) -> dict[Step, Compute]:
    def compute(step: Step) -> Compute:
        layer = step.layer
        if isinstance(layer, Lookup):
            return TableStep(network.tables[layer.name], network.operands(layer))
        if isinstance(layer, MaxPool):
            return partial(without_weights, layer)
        return SummingStep(network.graph, step, network.parameters[layer.name])

    return {step: compute(step) for step in steps(network.graph)}


class _Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return (values + 0.5).floor_()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]


rounded = _Round.apply
