"""Reuse factors and FIFO depths for a rate. They follow the loops in hls4ml's streaming layers."""

import math
from dataclasses import dataclass

from ..core.graph import Graph
from ..core.layers import Add, Dense, Kernel, Shape, Window

# hls4ml reckons this many cycles to move a pixel into its window, on top of the reuse factor.
_CYCLES_AROUND_PRODUCTS = 6
_SLACK = 4
_WIDEST_BEAT = 4096  # Vitis HLS refuses a stream of more bits


@dataclass(frozen=True)
class Pace:
    cycles_per_image: int

    @classmethod
    def fastest(cls, graph: Graph) -> "Pace":
        """With a reuse factor of 1 everywhere."""
        sources = [(layer, graph.source_shape(layer)) for layer in graph.summing() if not isinstance(layer, Add)]
        cycles = [
            _dense_overhead(source) + 1
            if isinstance(layer, Dense)
            else _conv_overhead(source, layer.window(source)) + graph.shapes[layer.name].pixels
            for layer, source in sources
        ]
        return cls(max(cycles))

    def images_per_s(self, clock_mhz: float) -> float:
        return clock_mhz * 1e6 / self.cycles_per_image

    def conv_reuse(self, source: Shape, window: Window, filters: int, depthwise: bool) -> int:
        cycles = (self.cycles_per_image - _conv_overhead(source, window)) // window.slide(source, filters).pixels
        return _largest_reuse(window.size[0] * window.size[1] * source.channels, 1 if depthwise else filters, cycles)

    def dense_reuse(self, source: Shape, units: int) -> int:
        return _largest_reuse(source.size, units, self.cycles_per_image - _dense_overhead(source))

    def depth_while_busy(self, source: Shape, busy_cycles: int) -> int:
        """The pixels that arrive while their reader is busy with something else, and a row for a pool's bursts."""
        arriving = math.ceil(source.pixels * min(1, busy_cycles / self.cycles_per_image))
        return min(source.pixels, arriving + source.width + _SLACK) + 1


def branch_depth(source: Shape, window: Kernel) -> int:
    """A small kernel runs ahead of the largest one by the rows and columns that the largest must wait for."""
    return min(source.pixels, window[0] // 2 * source.width + window[1] // 2 + _SLACK) + 1


def skip_depths(graph: Graph, add: Add) -> list[int]:
    """For each input, the pixels that can arrive before the other input catches up."""
    lags = graph.lags(
        add,
        lambda layer: (graph.window(layer).size[0] + graph.window(layer).stride[0]) / graph.source_shape(layer).height,
    )
    return [math.ceil(min(1, lag) * graph.shapes[add.name].pixels) + _SLACK for lag in reversed(lags)]


def values_per_beat(units: int, bits: int) -> int:
    return max(count for count in _divisors(units) if count * bits <= _WIDEST_BEAT)


def _conv_overhead(source: Shape, window: Window) -> int:
    """The loop runs over the padding too."""
    return _CYCLES_AROUND_PRODUCTS * window.padded(source).pixels


def _dense_overhead(source: Shape) -> int:
    return source.pixels + _CYCLES_AROUND_PRODUCTS


def _largest_reuse(inputs: int, outputs: int, limit: int) -> int:
    """hls4ml takes a divisor of `inputs`, or `inputs` times a divisor of `outputs`."""
    valid = _divisors(inputs) + [inputs * divisor for divisor in _divisors(outputs)]
    return max(reuse for reuse in valid if reuse <= limit)


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]
