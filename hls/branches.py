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
    """These are laid out as filters, rows, columns and the input channels of one group, without holes."""
    inputs: list[range]
    """The runs of input channels. Each gets a node of its own, and their sums are added."""

    @property
    def kernel(self) -> Kernel:
        """The taps in each direction. With dilation they are fewer than the window's sides."""
        return self.weights.shape[1], self.weights.shape[2]


def branches(network: Network, layer: Conv | AveragePool, most_inputs: int, most_filters: int) -> list[Branch]:
    """The two limits are the channels that fit in one beat of the layer's input, and of its sums."""
    graph = network.graph
    weights = graph.without_holes(layer, network.parameters[layer.name].weights)
    filter_count, height, width, depth = weights.shape
    kinds = [((height, width), 0)] * filter_count
    if isinstance(layer, Conv) and not layer.depthwise:
        kinds = [(kernel, index * layer.groups // filter_count) for index, kernel in enumerate(layer.kernels)]
    found: list[Branch] = []
    for (kernel, group), alike in groupby(kinds):
        first = found[-1].filters.stop if found else 0
        run = range(first, first + len(list(alike)))
        window, trimmed = _trimmed(graph.window(layer), weights, kernel, graph.dilation(layer), layer.depthwise)
        inputs_at_once = min(most_inputs, MOST_PARTITIONED // math.prod(window.size))
        if layer.depthwise:
            runs = split(run, min(most_filters, inputs_at_once))
            found += [Branch(filters, window, trimmed[filters], [filters]) for filters in runs]
        else:
            inputs = split(range(group * depth, (group + 1) * depth), inputs_at_once)
            found += [Branch(filters, window, trimmed[filters], inputs) for filters in split(run, most_filters)]
    return found


def _trimmed(
    window: Window, weights: NDArray[np.int8], kernel: Kernel, dilation: Kernel, depthwise: bool
) -> tuple[Window, NDArray[np.int8]]:
    """A kernel gives up the rim of taps that it does not cover, as far as that is padding."""
    top, left, bottom, right = window.padding
    _, rows, columns, _ = weights.shape
    rim_rows = min((rows - kernel[0]) // 2, min(top, bottom) // dilation[0])
    rim_columns = min((columns - kernel[1]) // 2, min(left, right) // dilation[1])
    weights = weights[:, rim_rows : rows - rim_rows, rim_columns : columns - rim_columns]
    down = rim_rows * dilation[0]
    across = rim_columns * dilation[1]
    height = window.size[0] - 2 * down
    width = window.size[1] - 2 * across
    has_holes = (height, width) != weights.shape[1:3]
    if height == 1 < window.stride[0] and (width > 1 or depthwise) and not has_holes:
        # hls4ml ignores the stride between rows for a kernel of one row, so this one gets a row of zeros.
        weights = np.pad(weights, [(0, 0), (0, 1), (0, 0), (0, 0)])
        height += 1
        bottom += 1
    padding = top - down, left - across, bottom - down, right - across
    return Window((height, width), window.stride, padding), weights
