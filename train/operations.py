"""The layers in torch. Maps are images, channels, rows, columns, stored channels last."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..core.encoding import Scaled
from ..core.graph import Graph
from ..core.layers import Add, Conv, Dense, Kernel, Layer, Lookup, MaxPool, Padding, Summing
from .convolution import convolve

LANES = 16
"""The images that `lanes` trains side by side. It is here so that Numba is imported only to train."""

Values = dict[str, Tensor]
Compute = Callable[[Sequence[Tensor]], Tensor]


class Step(NamedTuple):
    """A layer, and the max-pool that alone reads it: pooling the sums first leaves a quarter of the work."""

    layer: Layer
    pool: MaxPool | None

    @property
    def result(self) -> str:
        return (self.pool or self.layer).name


def steps(graph: Graph) -> list[Step]:
    found = [Step(layer, graph.sole_pool(layer.name) if isinstance(layer, Summing) else None) for layer in graph.layers]
    fused = {step.pool for step in found}
    return [step for step in found if step.layer not in fused]


def run(program: Mapping[Step, Compute], values: Values) -> Values:
    """Adds each step's result to what is known."""
    values = dict(values)
    for step, compute in program.items():
        values[step.result] = compute([values[name] for name in step.layer.inputs])
    return values


def as_maps(inputs: Scaled | Tensor) -> Tensor:
    return (inputs if isinstance(inputs, Tensor) else torch.tensor(inputs)).float().permute(0, 3, 1, 2)


def multiply(graph: Graph, step: Step, sources: Sequence[Tensor], weights: Tensor, pad: Tensor | None = None) -> Tensor:
    """A layer's sums without the bias, pooled."""
    layer, source = step.layer, sources[0]
    assert isinstance(layer, Summing)
    if isinstance(layer, Dense):
        return _pooled(
            step, functional.linear(source.permute(0, 2, 3, 1).flatten(1), weights.flatten(1))[..., None, None]
        )
    if isinstance(layer, Add):
        return _pooled(step, source * weights[:, :, :1, 0] + sources[1] * weights[:, :, 1:, 0])
    window, weights, parts, start = graph.window(layer), weights.permute(0, 3, 1, 2), [], 0
    bundles = (
        _bundles(layer.kernels) if isinstance(layer, Conv) and not layer.depthwise else [(len(weights), window.size)]
    )
    for count, (height, width) in bundles:
        down, across = (window.size[0] - height) // 2, (window.size[1] - width) // 2
        bundle = weights[start : start + count, :, down : down + height, across : across + width]
        top, left, bottom, right = (side - cut for side, cut in zip(window.padding, (down, across) * 2, strict=True))
        operand, padding = source, (top, left)
        if pad is not None or padding != (bottom, right) or min(padding) < 0:
            operand, padding = padded(source, (top, left, bottom, right), pad), (0, 0)
        part = convolve(operand, bundle, window.stride, padding, groups=count if layer.depthwise else 1)
        parts.append(_pooled(step, part.contiguous(memory_format=torch.channels_last)))
        start += count
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def padded(source: Tensor, padding: Padding, pad: Tensor | None) -> Tensor:
    top, left, bottom, right = padding
    if pad is None:
        return functional.pad(source, (left, right, top, bottom))
    return functional.pad(source - pad[:, None, None], (left, right, top, bottom)) + pad[:, None, None]


def max_pool(layer: MaxPool, source: Tensor) -> Tensor:
    top, left, bottom, right = layer.padding
    if any(layer.padding):
        source = functional.pad(source, (left, right, top, bottom), value=-math.inf)
    return functional.max_pool2d(source, layer.size, layer.stride or layer.size)


def activate(layer: Lookup, source: Tensor) -> Tensor:
    functions = {"clip": torch.clamp, "leaky_relu": functional.leaky_relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh}
    return functions[layer.function](source, *layer.constants)


def without_weights(layer: Layer, sources: Sequence[Tensor]) -> Tensor:
    assert isinstance(layer, Lookup | MaxPool)
    return activate(layer, sources[0]) if isinstance(layer, Lookup) else max_pool(layer, sources[0])


def _pooled(step: Step, sums: Tensor) -> Tensor:
    return max_pool(step.pool, sums) if step.pool else sums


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
