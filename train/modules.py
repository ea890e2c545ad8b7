"""A graph as a torch module to train, and back to plain numbers with batch norm folded."""

import math
from functools import cache
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.graph import INPUT, Conv, Graph, Kernel, MaxPool, Weighted
from ..core.network import FloatNetwork, FloatParameters

PIXEL_SCALE = 1 / 255


class Classifier(nn.Module):
    """Takes pixels as images, rows, columns, channels."""

    def __init__(self, graph: Graph, dropout: float) -> None:
        super().__init__()
        self.graph = graph
        self.blocks = [_Block(graph, layer, dropout) for layer in graph.weighted()]
        self.registered = nn.ModuleList(self.blocks)

    def forward(self, pixels: Tensor) -> Tensor:
        values = {INPUT: (pixels * PIXEL_SCALE).permute(0, 3, 1, 2)}
        for block in self.blocks:
            values[block.result] = block(values[block.layer.inputs[0]])
        return values[self.graph.output].flatten(1)

    def fold(self) -> FloatNetwork:
        return FloatNetwork(self.graph, {block.layer.name: block.fold() for block in self.blocks})


class _Block(nn.Module):
    """A layer, its pool, batch norm and ReLU, in that order: pooling first leaves a quarter of the work.

    The batch norm's gain stays positive, so it commutes with the pool and folds into the layer.
    """

    mask: Tensor

    def __init__(self, graph: Graph, layer: Weighted, dropout: float) -> None:
        super().__init__()
        self.layer = layer
        self.pool = next((p for p in graph.layers if isinstance(p, MaxPool) and p.inputs == (layer.name,)), None)
        self.result = self.pool.name if self.pool else layer.name
        self.dropout = dropout if layer.name == graph.output else 0.0
        shape = graph.weight_shape(layer)
        self.register_buffer("mask", torch.tensor(graph.taps(layer))[..., None].float())
        fan_in = self.mask.sum((1, 2, 3), keepdim=True) * shape[3]
        self.weights = nn.Parameter((2 * torch.rand(shape) - 1) * self.mask / fan_in.sqrt())
        self.bias = nn.Parameter(torch.zeros(shape[0]))
        self.norm = nn.BatchNorm2d(shape[0], affine=False) if layer.name != graph.output else None
        self.gain = nn.Parameter(torch.ones(shape[0]))

    def forward(self, source: Tensor) -> Tensor:
        sums = multiply(
            self.layer, functional.dropout(source, self.dropout, self.training), self.weights * self.mask, self.pool
        )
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


def multiply(layer: Weighted, source: Tensor, weights: Tensor, pool: MaxPool | None = None) -> Tensor:
    """A layer's sums without the bias, pooled. Maps are images, channels, rows, columns, stored channels last."""
    if not isinstance(layer, Conv):
        return functional.linear(source.permute(0, 2, 3, 1).flatten(1), weights.flatten(1))[..., None, None]
    weights, parts, start = weights.permute(0, 3, 1, 2), [], 0
    for count, (height, width) in _bundles(layer.kernels):
        top, left = (weights.shape[2] - height) // 2, (weights.shape[3] - width) // 2
        bundle = weights[start : start + count, :, top : top + height, left : left + width]
        part = functional.conv2d(source, bundle, padding=(height // 2, width // 2))
        part = part.contiguous(memory_format=torch.channels_last)
        parts.append(functional.max_pool2d(part, pool.size) if pool else part)
        start += count
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


@cache
def _bundles(kernels: tuple[Kernel, ...]) -> list[tuple[int, Kernel]]:
    """Runs of channels that share one library call, as a count and a window that covers them all.

    A call has a fixed cost and works on eight channels at a time, so padding a few kernels often beats a new call.
    """
    runs = [(len(list(run)), kernel) for kernel, run in groupby(kernels)]
    best: list[tuple[float, list[tuple[int, Kernel]]]] = [(0, [])]
    for end in range(1, len(runs) + 1):
        options = []
        for start in range(end):
            count = sum(length for length, _ in runs[start:end])
            height, width = (max(kernel[axis] for _, kernel in runs[start:end]) for axis in (0, 1))
            cost = (height * width + 3) * (math.ceil(count / 8) + 1)
            options.append((best[start][0] + cost, [*best[start][1], (count, (height, width))]))
        best.append(min(options))
    return best[-1][1]
