"""A layer as a MAC array sees it, before any size is chosen."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...core.costs import layer_mults
from ...core.graph import Graph
from ...core.layers import AveragePool, Conv, Dense, Layer, Lookup, MaxPool, Shape, Summing, Weighted, Window
from ...core.network import Integers, Interval, Network, Parameters
from ..blocks.multipliers import Logarithmic, Multiplier, Radix4

_MOST_OUTPUTS = 128


def array_layers(graph: Graph) -> list[Summing | MaxPool]:
    """Lookups, and max-pools whose windows tile the map, work on the stream as it passes."""
    streamed = [layer for layer in graph.layers if isinstance(layer, MaxPool) and layer.tiles]
    return [layer for layer in graph.layers if not isinstance(layer, Lookup) and layer not in streamed]


class Workload:
    """A dense layer is a 1x1 convolution over one very deep pixel; pools and adds are depthwise convolutions."""

    def __init__(self, network: Network, layer: Summing | MaxPool, fuses_pools: bool = False) -> None:
        graph = network.graph
        self.layer, self.name, self.depthwise = layer, layer.name, layer.depthwise
        self.source, self.result, self.window = graph.source_shape(layer), graph.shapes[layer.name], graph.window(layer)
        self.inputs, self.outputs = network.operands(layer), network.ranges[layer.name]
        self.taps: NDArray[np.bool_] = graph.taps(layer)
        self.takes_maximum = isinstance(layer, MaxPool)
        if isinstance(layer, MaxPool):
            self.numbers, self.sum_range = _passing(self.taps, self.inputs), self.inputs
        else:
            self.numbers = network.parameters[layer.name]
            low, high = (bound - self.numbers.bias for bound in network.sum_bounds(layer))
            self.sum_range = Interval(int(low.min()), int(high.max()))
        self.weights = Interval.of_weights(self.numbers.weight_bits)
        if isinstance(layer, MaxPool | AveragePool):
            self.weights = Interval(1, 1)
        self.depth = self.numbers.weights.shape[3]
        """The input channels that one kernel sees."""
        self.products = int(self.taps.sum()) * self.depth * self.result.pixels
        self.mults = layer_mults(graph, layer) if isinstance(layer, Weighted) else 0
        self.pixels_per_tap = 1
        if isinstance(layer, Dense):
            self.taps, self.pixels_per_tap, self.window = self.taps[:, :1, :1], self.source.pixels, Window((1, 1))
        self.pool = _fused_pool(graph, layer.name) if fuses_pools else None
        """Each pixel lane then computes a pooling window's pixels in turn, and only their maximum is requantised."""
        self.positions, self.position_step = self.pool.size if self.pool else (1, 1), self.window.stride
        if self.pool:
            axes = list(zip(self.window.size, self.window.stride, self.positions, strict=True))
            (height, down), (width, across) = ((side + (n - 1) * step, n * step) for side, step, n in axes)
            self.result, self.window = (
                graph.shapes[self.pool.name],
                Window((height, width), (down, across), self.window.padding),
            )
        self.replays = math.prod(self.positions)
        self.uniform = bool((self.taps == self.taps[0]).all())
        self.is_last = layer.name == graph.output
        self.arrivals = layer.arity * max(_arrivals(graph, name, fuses_pools) for name in layer.inputs)
        self._pass_taps: dict[int, NDArray[np.bool_]] = {}
        self._pass_steps: dict[int, list[int]] = {}

        self.logic: Multiplier = Radix4(self.inputs, self.weights)
        if self.numbers.mac.stages:
            self.logic = Logarithmic(self.inputs, self.weights, self.numbers.mac)

    def pass_taps(self, outputs: int) -> NDArray[np.bool_]:
        """For each pass over `outputs` neighbouring channels, the taps that any of them has."""
        if outputs not in self._pass_taps:
            self._pass_taps[outputs] = np.logical_or.reduceat(self.taps, np.arange(0, len(self.taps), outputs))
        return self._pass_taps[outputs]

    def pass_steps(self, outputs: int) -> list[int]:
        """How many taps each pass has."""
        if outputs not in self._pass_steps:
            self._pass_steps[outputs] = self.pass_taps(outputs).sum(axis=(1, 2)).tolist()
        return self._pass_steps[outputs]

    @cached_property
    def output_counts(self) -> list[int]:
        """The output lanes worth trying. Where all kernels are alike, only the fewest for each number of passes are."""
        counts, channels = range(1, min(len(self.taps), _MOST_OUTPUTS) + 1), len(self.taps)
        return [n for n in counts if not self.uniform or n == math.ceil(channels / math.ceil(channels / n))]

    @cached_property
    def block_taps(self) -> Integers:
        """For each of `output_counts`, the taps in all passes."""
        return (
            np.array([sum(self.pass_steps(count)) for count in self.output_counts]) * self.pixels_per_tap * self.replays
        )

    @cached_property
    def map(self) -> Shape:
        """What the window slides over."""
        return Shape(1, 1, self.source.channels) if isinstance(self.layer, Dense) else self.source

    @cached_property
    def rows_read(self) -> tuple[Integers, Integers]:
        """For each output row, the first input row that it needs and the last that it waits for."""
        tops = np.arange(self.result.height) * self.window.stride[0] - self.window.padding[0]
        last = np.minimum(tops + self.window.size[0], self.map.height) - 1
        last[-1] = self.map.height - 1
        return tops.clip(min=0), last

    @cached_property
    def buffered_rows(self) -> int:
        """A window's rows, and enough ahead of them that neither this stage nor the last one ever waits."""
        step = self.window.stride[0]
        between_images = max(0, self.map.height - self.result.height * step)
        return min(self.window.size[0] + between_images + 3 * step, 2 * self.map.height)

    @cached_property
    def offset_logic(self) -> Radix4 | None:
        """The smaller multiplier that needs a shared sum of the activations beside it, where there is one."""
        even = self.numbers.weight_bits in (4, 6, 8) and isinstance(self.logic, Radix4) and not self.depthwise
        return replace(self.logic, less_offset=True) if even and isinstance(self.logic, Radix4) else None

    @cached_property
    def accumulator(self) -> Interval:
        """Without the bias, and whichever share of the multipliers falls short. Spare lanes can double their count."""
        every_weight = np.arange(self.weights.low, self.weights.high + 1)
        most = max(int(logic.shortfall(every_weight).max()) for logic in (self.logic, self.offset_logic or self.logic))
        return Interval(self.sum_range.low - 2 * most * self.numbers.weights[0].size, self.sum_range.high)

    @cached_property
    def rescaler(self) -> Radix4:
        return Radix4(self.accumulator, Interval(0, max(1, int(self.numbers.multiplier.max()))))


def _passing(taps: NDArray[np.bool_], values: Interval) -> Parameters:
    """Numbers that change no value, with a padding that is never the maximum."""
    ones = np.ones(len(taps), np.int64)
    return Parameters(taps[..., None].astype(np.int8), 0 * ones, 2 * ones, ones, 1, values.bits, pad=values.low * ones)


def _fused_pool(graph: Graph, name: str) -> MaxPool | None:
    pool = graph.sole_pool(name)
    return pool if pool and pool.tiles and pool.size != (1, 1) and isinstance(graph.layer(name), Conv) else None


def _arrivals(graph: Graph, name: str, fuses_pools: bool) -> int:
    """Behind a pool, pixels come only during the last row of each window, and so that much faster."""
    layer: Layer | None = graph.layer(name)
    if isinstance(layer, Lookup):
        return _arrivals(graph, layer.inputs[0], fuses_pools)
    if isinstance(layer, MaxPool) and layer.tiles and not (fuses_pools and _fused_pool(graph, layer.inputs[0])):
        return math.ceil(graph.source_shape(layer).pixels / layer.size[1])
    return graph.shapes[name].pixels
