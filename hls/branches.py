"""Cuts a convolution into branches that hls4ml can build: one for each kernel shape, and more where it is wide."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ..core.layers import AveragePool, Conv, Kernel, Window
from ..core.network import Network
from .limits import MOST_PARTITIONED
from .streams import split


@dataclass(frozen=True, eq=False)
class Branch:
    """Some neighbouring output channels, whose kernels have one shape."""

    filters: range
    window: Window
    weights: NDArray[np.int8]
    """These are laid out as filters, rows, columns and all input channels."""
    inputs: list[range]
    """The runs of input channels. Each gets a node of its own, and their sums are added."""


def branches(network: Network, layer: Conv | AveragePool, most_inputs: int, most_filters: int) -> list[Branch]:
    """The two limits are the channels that fit in one beat of the layer's input, and of its sums."""
    weights = network.parameters[layer.name].weights
    whole_window = network.graph.window(layer)
    kernels = layer.kernels if isinstance(layer, Conv) and not layer.depthwise else [whole_window.size] * len(weights)
    all_inputs = range(network.graph.source_shape(layer).channels)
    found: list[Branch] = []
    for kernel, group in groupby(kernels):
        first = found[-1].filters.stop if found else 0
        run = range(first, first + len(list(group)))
        window, trimmed = _trimmed(whole_window, weights, kernel, layer.depthwise)
        inputs_at_once = min(most_inputs, MOST_PARTITIONED // math.prod(window.size))
        if layer.depthwise:
            runs = split(run, min(most_filters, inputs_at_once))
            found += [Branch(filters, window, trimmed[filters], [filters]) for filters in runs]
        else:
            inputs = split(all_inputs, inputs_at_once)
            found += [Branch(filters, window, trimmed[filters], inputs) for filters in split(run, most_filters)]
    return found


def _trimmed(
    window: Window, weights: NDArray[np.int8], kernel: Kernel, depthwise: bool
) -> tuple[Window, NDArray[np.int8]]:
    """A kernel gives up the rim of the window that it does not cover, as far as that is padding."""
    top, left, bottom, right = window.padding
    down = min((window.size[0] - kernel[0]) // 2, top, bottom)
    across = min((window.size[1] - kernel[1]) // 2, left, right)
    height = window.size[0] - 2 * down
    width = window.size[1] - 2 * across
    weights = weights[:, down : down + height, across : across + width]
    if height == 1 < window.stride[0] and (width > 1 or depthwise):
        # hls4ml ignores the stride between rows for a kernel of one row, so this one gets a row of zeros.
        weights = np.pad(weights, [(0, 0), (0, 1), (0, 0), (0, 0)])
        height += 1
        bottom += 1
    padding = top - down, left - across, bottom - down, right - across
    return Window((height, width), window.stride, padding), weights
