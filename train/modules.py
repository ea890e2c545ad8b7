"""A graph as a torch module to train, and back to plain numbers with batch norm folded."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.graph import INPUT, Graph
from ..core.layers import Weighted
from ..core.network import FloatNetwork, FloatParameters
from .operations import Step, as_maps, multiply, run, steps, without_weights

PIXEL_SCALE = 1 / 255


class Classifier(nn.Module):
    """Takes pixels as images, rows, columns, channels."""

    def __init__(self, graph: Graph, dropout: float) -> None:
        super().__init__()
        self.graph = graph
        self.program = {
            step: _Block(graph, step, dropout)
            if isinstance(step.layer, Weighted)
            else partial(without_weights, step.layer)
            for step in steps(graph)
        }
        self.blocks = [block for block in self.program.values() if isinstance(block, _Block)]
        self.registered = nn.ModuleList(self.blocks)

    def forward(self, pixels: Tensor) -> Tensor:
        return run(self.program, {INPUT: as_maps(pixels * PIXEL_SCALE)})[self.graph.output].flatten(1)

    def fold(self) -> FloatNetwork:
        return FloatNetwork(self.graph, {block.layer.name: block.fold() for block in self.blocks})


class _Block(nn.Module):
    """A layer, its pool, batch norm and ReLU, in that order.

    The batch norm's gain stays positive, so it commutes with the pool and folds into the layer.
    """

    mask: Tensor

    def __init__(self, graph: Graph, step: Step, dropout: float) -> None:
        super().__init__()
        layer = step.layer
        assert isinstance(layer, Weighted)
        self.graph, self.step, self.layer = graph, step, layer
        self.dropout = dropout if layer.name == graph.output else 0.0
        shape = graph.weight_shape(layer)
        self.register_buffer("mask", torch.tensor(graph.taps(layer))[..., None].float())
        fan_in = self.mask.sum((1, 2, 3), keepdim=True) * shape[3]
        self.weights = nn.Parameter((2 * torch.rand(shape) - 1) * self.mask / fan_in.sqrt())
        self.bias = nn.Parameter(torch.zeros(shape[0]))
        self.norm = nn.BatchNorm2d(shape[0], affine=False) if layer.name != graph.output else None
        self.gain = nn.Parameter(torch.ones(shape[0]))

    def forward(self, sources: Sequence[Tensor]) -> Tensor:
        kept = functional.dropout(sources[0], self.dropout, self.training)
        sums = multiply(self.graph, self.step, [kept], self.weights * self.mask)
        if self.norm is None:
            sums = sums + self.bias[:, None, None]
        else:
            statistics = self.norm.running_mean, self.norm.running_var
            sums = functional.batch_norm(sums, *statistics, self.gain.abs(), self.bias, self.training)
        return sums.relu_() if self.layer.relu else sums

    @torch.no_grad()
    def fold(self) -> FloatParameters:
        weights, bias = self.weights * self.mask, self.bias
        if self.norm is not None:
            assert self.norm.running_mean is not None and self.norm.running_var is not None
            scale = self.gain.abs() / (self.norm.running_var + self.norm.eps).sqrt()
            weights, bias = weights * scale[:, None, None, None], bias - self.norm.running_mean * scale
        if self.layer.inputs == (INPUT,):
            weights = weights * PIXEL_SCALE
        return FloatParameters(weights.cpu().numpy(), bias.detach().cpu().numpy())
