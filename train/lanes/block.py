"""The kernels as one step that torch can differentiate."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core.graph import INPUT, Graph
from ...core.layers import Conv, Dense, Kernel, MaxPool, Shape, Window
from ..operations import Step
from . import kernels
from .kernels import TOGETHER, Floats, Table
from .vectors import LANES


def to_lanes(images: Tensor) -> Tensor:
    count, height, width, channels = images.shape
    maps = torch.empty(count // LANES, channels, height * width + 1, LANES)
    maps[:, :, :-1] = images.reshape(-1, LANES, height * width, channels).transpose(1, 3)
    maps[:, :, -1] = 0
    return maps


def from_lanes(maps: Tensor, shape: Shape) -> Tensor:
    """As `operations` holds maps."""
    return maps[:, :, :-1].transpose(1, 3).reshape(-1, *shape).permute(0, 3, 1, 2)


def averaged(maps: Tensor) -> Tensor:
    """Each channel's mean, as a map of one pixel."""
    means = maps.sum(2, keepdim=True) / (maps.shape[2] - 1)
    return torch.cat([means, torch.zeros_like(means)], 2)


class LaneBlock:
    """A convolution, any pool whose windows lie side by side, batch norm and ReLU, while training."""

    def __init__(self, graph: Graph, step: Step) -> None:
        layer: Any = step.layer
        source, sums = graph.source_shape(layer), graph.shapes[layer.name]
        taps = graph.without_holes(layer, graph.taps(layer)).reshape(sums.channels, -1)
        self.dilation = graph.dilation(layer)
        self.depthwise, self.floor = layer.depthwise, 0.0 if layer.relu else -math.inf
        self.table = _table(graph.window(layer), source, self.dilation)
        self.table_back = _inverse(self.table, source.pixels)
        self.pool = _table(graph.window(step.pool), sums) if step.pool else None
        self.sums_shape = sums.channels, sums.pixels + 1, LANES
        self.result_shape = sums.channels, graph.shapes[step.result].pixels + 1, LANES
        if layer.depthwise:
            self.taps = self.taps_back = np.column_stack([taps.sum(1), np.argsort(~taps, 1, "stable")]).astype(np.int32)
        else:
            used = np.repeat(taps[:, :, None], source.channels, 2)
            self.taps, self.taps_back = _spans(used), _spans(used.transpose(2, 1, 0))

    def __call__(self, maps: Tensor, weights: Tensor, gain: Tensor, bias: Tensor, *norm: Any) -> Tensor:
        """`norm` is the running mean and variance, this batch's share in them, and epsilon."""
        if self.dilation != (1, 1):
            weights = weights[:, :: self.dilation[0], :: self.dilation[1]].contiguous()
        return _Function.apply(maps, weights.flatten(1, 2), gain, bias, self, norm)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, block, (mean, variance, momentum, epsilon) = arguments
        maps, weights, gain, bias = ctx.inputs = [tensor.detach().numpy() for tensor in tensors]
        convolve = kernels.convolve_depthwise if block.depthwise else kernels.convolve
        sums, result = _aligned(len(maps), *block.result_shape), _aligned(len(maps), *block.result_shape)
        if block.pool is None:
            for source, target in zip(maps, sums, strict=True):
                convolve(source, weights, block.taps, block.table, target)
        else:
            unpooled, ctx.winners = _aligned(*block.sums_shape), _aligned(*sums.shape)
            for source, target, winners in zip(maps, sums, ctx.winners, strict=True):
                convolve(source, weights, block.taps, block.table, unpooled)
                kernels.pool(unpooled, block.pool, target, winners)
        moments = kernels.normalise(sums, gain, bias, block.floor, epsilon, result)
        count = sums[:, 0, 1:].size
        mean.lerp_(torch.from_numpy(moments[0]), momentum)
        variance.lerp_(torch.from_numpy(moments[1] * count / (count - 1)), momentum)
        ctx.block, ctx.sums, ctx.moments, ctx.epsilon = block, sums, moments, epsilon
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        block, (maps, weights, gain, bias), sum_gradients = ctx.block, ctx.inputs, vars(ctx).pop("sums")
        gradients = kernels.denormalise(
            outer[0].contiguous().numpy(), sum_gradients, ctx.moments, gain, bias, block.floor, ctx.epsilon
        )
        if block.depthwise:
            convolve, correlate, reverse = kernels.convolve_depthwise, kernels.correlate_depthwise, weights
        else:
            convolve, correlate, reverse = kernels.convolve, kernels.correlate, weights.transpose(2, 1, 0).copy()
        gradient = np.zeros((len(weights) + TOGETHER, *weights.shape[1:]), np.float32)
        inner, spread = _aligned(*maps.shape) if ctx.needs_input_grad[0] else None, _aligned(*block.sums_shape)
        if block.pool is not None:
            spread.fill(0)
        for index, sum_gradient in enumerate(sum_gradients):
            if block.pool is not None:
                kernels.unpool(sum_gradient, block.pool, ctx.winners[index], sum_gradient := spread)
            correlate(maps[index], sum_gradient, block.taps, block.table, gradient)
            if inner is not None:
                convolve(sum_gradient, reverse, block.taps_back, block.table_back, inner[index])
        found = (inner, gradient[: len(weights)], *gradients, None, None)
        return tuple(None if array is None else torch.from_numpy(array) for array in found)


def compile_kernels() -> None:
    """Numba compiles each when it is first called, or reads it from its cache."""
    for depthwise in (False, True):
        layers = Conv("conv", (INPUT,), ((3, 3),) * 2, depthwise=depthwise), MaxPool("pool", ("conv",))
        graph = Graph(Shape(2, 2, 2), (*layers, Dense("scores", ("pool",), 2)))
        maps, weights = to_lanes(torch.ones(LANES, 2, 2, 2)), torch.ones(graph.weight_shape(layers[0]))
        gain, bias, mean, variance = torch.ones(4, 2)
        block = LaneBlock(graph, Step(*layers))
        block(maps.requires_grad_(), weights, gain, bias, mean, variance, 0.1, 0.1).sum().backward()


def _aligned(*shape: int) -> Floats:
    """torch starts an array on a cache line, and NumPy does not."""
    return torch.empty(shape).numpy()


def _table(window: Window, source: Shape, dilation: Kernel = (1, 1)) -> Table:
    """For each output pixel and tap, the input pixel. Padding, and the extra output pixel, read the extra one."""
    top, left, bottom, right = window.padding
    numbers = np.arange(source.pixels, dtype=np.int32).reshape(source.height, source.width)
    padded = np.pad(numbers, ((top, bottom), (left, right)), constant_values=source.pixels)
    windows = np.lib.stride_tricks.sliding_window_view(padded, window.size)[:: window.stride[0], :: window.stride[1]]
    taps = windows[..., :: dilation[0], :: dilation[1]]
    return np.pad(taps.reshape(-1, math.prod(taps.shape[2:])), ((0, 1), (0, 0)), constant_values=source.pixels)


def _inverse(table: Table, pixels: int) -> Table:
    inverse = np.full((pixels + 1, table.shape[1]), len(table) - 1, np.int32)
    inverse[table, np.arange(table.shape[1])] = np.arange(len(table))[:, None]
    inverse[-1] = len(table) - 1
    return inverse


def _spans(used: NDArray[np.bool_]) -> Table:
    """From outputs, taps and inputs: for each set of outputs and each tap, the first input and the end."""
    sets = np.logical_or.reduceat(used, np.arange(0, len(used), TOGETHER))
    ends = np.stack([sets.argmax(2), sets.shape[2] - sets[:, :, ::-1].argmax(2)], axis=2)
    return np.ascontiguousarray(ends * sets.any(2, keepdims=True), np.int32)
