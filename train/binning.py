"""A first layer that cuts each column of a table into bins: the piecewise linear encoding of Gorishniy et al. (2022).

A unit rises from 0 to 1 across its bin. That lets a small net follow the steps and skewed columns that trees follow.
"""

import heapq
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..core.encoding import FULL_SCALE, Scaled
from ..core.graph import INPUT, Graph
from ..core.layers import Dense, Layer, Lookup, Shape
from ..core.network import FloatNetwork, FloatParameters
from .modules import Regularisers, TrainableNet
from .standardising import Standardiser

_SATURATION = "clip", (0.0, 1.0)
_MOST_COLUMNS = 40  # the layer's cost grows with the square of their number
_MOST_ROWS = 20_000
_SLOPE_DIGITS = 3  # binary ones; 4-bit weights then hold every slope exactly, so quantising moves no bin


def can_be_binned(shape: Shape) -> bool:
    return shape.pixels == 1 and shape.channels <= _MOST_COLUMNS


def binning_layers(shape: Shape, bins_per_column: int) -> list[Layer]:
    if not bins_per_column or not can_be_binned(shape):
        return []
    return [Dense("bins", (), bins_per_column * shape.channels), Lookup("ramps", (), *_SATURATION)]


def is_binned(graph: Graph) -> bool:
    match graph.layers:
        case [Dense(), Lookup(function=function, constants=constants), *_]:
            return (function, constants) == _SATURATION
        case _:
            return False


class BinnedNet(nn.Module):
    """The bins follow from the training inputs, and only the layers behind them learn."""

    weights: Tensor
    bias: Tensor

    def __init__(self, graph: Graph, inputs: Scaled, regularisers: Regularisers) -> None:
        super().__init__()
        bins, ramps, reader, *later = graph.layers
        units = graph.shapes[bins.name].channels
        self.graph = graph
        self.bins = fitted_bins(inputs, units)
        self.register_buffer("weights", torch.tensor(self.bins.weights).flatten(1))
        self.register_buffer("bias", torch.tensor(self.bins.bias))
        behind = Graph(graph.shapes[ramps.name], (replace(reader, inputs=(INPUT,)), *later))
        about_zero = Standardiser(centre=np.full(units, 0.5, np.float32), gain=np.full(units, 2, np.float32))
        self.behind = TrainableNet(behind, regularisers, standardiser=about_zero)

    def forward(self, inputs: Tensor) -> Tensor:
        ramps = functional.linear(inputs.flatten(1).float(), self.weights, self.bias).clamp_(0, 1)
        return self.behind(ramps[:, None, None])

    def mixing_kernels(self) -> list[nn.Parameter]:
        return []

    def fold(self) -> FloatNetwork:
        return FloatNetwork(self.graph, {self.graph.layers[0].name: self.bins, **self.behind.fold().parameters})


def fitted_bins(inputs: Scaled, units: int) -> FloatParameters:
    """Each column's bins hold equally many rows. Their edges are whole codes, and so no sample's value."""
    columns = np.rint(inputs[:_MOST_ROWS].reshape(min(len(inputs), _MOST_ROWS), -1).T)
    weights, bias = np.zeros((units, len(columns))), np.zeros(units)
    unit = 0
    for place, edges in enumerate(_shared_out(columns, units)):
        for low, slope in zip(edges, _slopes(np.diff(edges)), strict=False):
            weights[unit, place], bias[unit] = slope, -slope * low
            unit += 1
    return FloatParameters(weights.reshape(units, *inputs.shape[1:]), bias)


def _shared_out(columns: NDArray[np.floating], units: int) -> list[NDArray[np.floating]]:
    """Each column's edges. The column with the fewest bins gets more, for as long as it has further values."""
    edges: list[NDArray[np.floating]] = [np.zeros(1) for _ in columns]
    distinct = [len(np.unique(column)) for column in columns]
    waiting = [(1, place) for place in range(len(columns)) if distinct[place] > 1]
    while waiting:
        count, place = heapq.heappop(waiting)
        finer = np.unique(np.quantile(columns[place], np.linspace(0, 1, count + 1), method="nearest"))
        if (added := len(finer) - len(edges[place])) > units:
            continue
        edges[place], units = finer, units - added
        if units and len(finer) < distinct[place] and count < FULL_SCALE:
            heapq.heappush(waiting, (count + 1, place))
    return edges


def _slopes(widths: NDArray[np.floating]) -> NDArray[np.floating]:
    fractions, exponents = np.frexp(FULL_SCALE / widths)
    return np.ldexp(np.rint(np.ldexp(fractions, _SLOPE_DIGITS)), exponents - _SLOPE_DIGITS) / FULL_SCALE
