"""Trains an integer network through its own rounding and its approximate products."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core import golden
from ..core.graph import INPUT, MaxPool, Weighted
from ..core.network import FloatNetwork, Interval, Network, Parameters
from ..core.progress import Progress
from ..train.dataset import Dataset
from ..train.inference import float_scores
from ..train.loop import Recipe, optimise
from ..train.modules import multiply

_LEARNING_RATE = 3e-3  # of a weight's whole range
_BIAS_UNIT = 64  # output steps that a bias moves by where a weight moves by its whole range


def fine_tune(
    network: Network, floats: FloatNetwork, dataset: Dataset, epochs: float, seed: int, progress: Progress
) -> Network:
    """Weights and biases change; widths, multipliers and rescales stay."""
    sample = dataset.train.images[:256]
    logits_per_step = float(float_scores(floats, sample).std() / (golden.scores(network, sample).std() or 1))
    recipe = Recipe(epochs, learning_rate=_LEARNING_RATE, weight_decay=0)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = IntegerClassifier(network, logits_per_step)
        optimise(model, dataset, recipe, lambda done: progress("Fine-tuning", done))
    return Network(network.graph, {name: layer.rounded() for name, layer in model.layers.items()})


class IntegerClassifier(nn.Module):
    """Computes what the golden model does, but for float32's rounding; gradients pass as if nothing were rounded."""

    def __init__(self, network: Network, logits_per_step: float) -> None:
        super().__init__()
        self.graph, self.logits_per_step = network.graph, logits_per_step
        self.layers = {layer.name: _Layer(network, layer) for layer in network.graph.weighted()}
        self.registered = nn.ModuleList(self.layers.values())

    def forward(self, pixels: Tensor) -> Tensor:
        values = {INPUT: pixels.float().permute(0, 3, 1, 2)}
        for layer in self.graph.layers:
            source = values[layer.inputs[0]]
            is_pool = isinstance(layer, MaxPool)
            values[layer.name] = (
                functional.max_pool2d(source, layer.size) if is_pool else self.layers[layer.name](source)
            )
        return values[self.graph.output].flatten(1) * self.logits_per_step


class _Layer(nn.Module):
    def __init__(self, network: Network, layer: Weighted) -> None:
        super().__init__()
        self.layer, self.numbers, self.outputs = layer, network.parameters[layer.name], network.ranges[layer.name]
        self.levels = Interval.of_width(self.numbers.weight_bits, signed=True)
        self.mask = torch.tensor(network.graph.taps(layer))[..., None].float()
        self.residues = torch.tensor(self.numbers.mac.residue_table()).float()
        self.rescale = torch.tensor(np.ldexp(self.numbers.multiplier, -self.numbers.shift)).float()
        self.weight_unit, self.bias_unit = -self.levels.low, _BIAS_UNIT / self.rescale.clamp(min=2**-20)
        self.weights = nn.Parameter(torch.tensor(self.numbers.weights).float() / self.weight_unit)
        self.bias = nn.Parameter(torch.tensor(self.numbers.bias).float() / self.bias_unit)

    def forward(self, source: Tensor) -> Tensor:
        weights = self._integer_weights()
        sums = multiply(self.layer, source, weights)
        if self.numbers.mac.stages:
            sums = sums - multiply(
                self.layer, self.residues[source.detach().long()], self.residues[weights.detach().long()]
            )
        scaled = torch.addcmul(
            (self.bias * self.bias_unit * self.rescale)[:, None, None], sums, self.rescale[:, None, None]
        )
        return _Round.apply(functional.hardtanh(scaled, *self.outputs))

    def rounded(self) -> Parameters:
        bias = (self.bias * self.bias_unit).detach().round().long()
        return replace(self.numbers, weights=self._integer_weights().detach().long().numpy(), bias=bias.numpy())

    def _integer_weights(self) -> Tensor:
        limit = self.levels.low - 0.49, self.levels.high + 0.49
        self.weights.data.clamp_(limit[0] / self.weight_unit, limit[1] / self.weight_unit)
        return _Round.apply(self.weights * self.mask * self.weight_unit)


class _Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return (values + 0.5).floor_()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]
