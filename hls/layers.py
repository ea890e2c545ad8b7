"""The network as hls4ml's layer list."""

from itertools import groupby
from typing import Any

import numpy as np

from ..core.graph import INPUT
from ..core.layers import Add, AveragePool, Conv, Dense, Kernel, Lookup, MaxPool, Summing, Window
from ..core.network import Interval, Network
from .nodes import NodeList, geometry_of, integer_type
from .sizing import Pace, branch_depth, skip_depths, values_per_beat


def node_name(layer: str) -> str:
    """A prefix keeps any layer's name clear of C++'s and hls4ml's reserved words."""
    return f"l_{layer}"


class LayerList(NodeList):
    def __init__(self, network: Network, pace: Pace) -> None:
        self.network, self.pace = network, pace
        super().__init__()
        self.beat_values: dict[str, int] = {}
        """The values in each beat that a dense layer's nodes give."""
        self.ilm_stages: dict[str, int] = {}
        self.sliding_pools: list[str] = []
        """Those whose stride is not their size."""
        self.multipliers = 0

        graph, pixel = network.graph, integer_type(network.ranges[INPUT])
        self._add("InputLayer", node_name(INPUT), [], {"result": pixel}, input_shape=list(graph.input_shape))
        streams = {INPUT: self._for_readers(INPUT)}
        for layer in graph.layers:
            sources = [streams[name].pop() for name in layer.inputs]
            if isinstance(layer, Lookup):
                self._lookup(layer, sources[0])
            elif isinstance(layer, MaxPool):
                self._pool(layer, sources[0])
            elif isinstance(layer, Add):
                self._requantise(layer, self._sum_of_two(layer, sources))
            elif isinstance(layer, Dense):
                self._requantise(layer, self._dense(layer, sources[0]))
            else:
                self._requantise(layer, self._conv(layer, sources[0]))
            self.settings[node_name(layer.name)]["Trace"] = True
            streams[layer.name] = self._for_readers(layer.name)

    def _for_readers(self, name: str) -> list[str]:
        graph = self.network.graph
        return self._copies(
            node_name(name), max(1, len(graph.readers(name))), graph.shapes[name], self.network.ranges[name], 2
        )

    def _multiply(self, kind: str, layer: Summing, name: str, source: str, reuse: int, **attributes: Any) -> str:
        numbers, sums = self.network.parameters[layer.name], self._sums(layer)
        # hls4ml takes ap_int<2> for ternary weights, and would read -2 as 1.
        weight = integer_type(Interval.of_weights(numbers.weight_bits))
        self._add(kind, name, [source], {"weight": weight, "bias": sums, "accum": sums, "result": sums}, **attributes)
        self.settings[name]["ReuseFactor"] = reuse
        self.multipliers += attributes["weight_data"].size // reuse * (not isinstance(layer, AveragePool))
        if numbers.mac.stages:
            self.ilm_stages[name] = numbers.mac.stages
        return name

    def _conv(self, layer: Conv | AveragePool, source: str) -> str:
        """A branch for each run of one kernel shape, so that no multiplier serves a tap that does not exist."""
        graph, numbers, values = self.network.graph, self.network.parameters[layer.name], self.network.operands(layer)
        name, window, shape = node_name(layer.name), graph.window(layer), graph.source_shape(layer)
        # A convolution takes no input while it works through the padding between two images.
        padding_cycles = self.pace.cycles_per_image * window.padding[0] // shape.height
        self._deepen(source, self.pace.depth_while_busy(shape, padding_cycles))
        runs = [(window.size, len(numbers.bias))]
        if isinstance(layer, Conv) and not layer.depthwise:
            runs = [(kernel, len(list(run))) for kernel, run in groupby(layer.kernels)]
        joined, first = "", 0
        sources = self._copies(source, len(runs), shape, values, branch_depth(shape, window.size))
        for index, ((kernel, count), copy) in enumerate(zip(runs, sources, strict=True)):
            branch = self._branch(
                layer, f"{name}_{kernel[0]}x{kernel[1]}_{index}", copy, kernel, slice(first, first + count)
            )
            if len(runs) > 1:
                self._deepen(branch, branch_depth(shape, window.size))
            if joined:
                inputs, precision = [joined, branch], {"result": self._sums(layer)}
                branch = self._add("Concatenate", f"{name}_join{index}", inputs, precision, axis=3, op="concatenate3d")
            joined, first = branch, first + count
        return joined

    def _branch(self, layer: Conv | AveragePool, name: str, source: str, kernel: Kernel, channels: slice) -> str:
        graph, numbers = self.network.graph, self.network.parameters[layer.name]
        window, shape, result = graph.window(layer), graph.source_shape(layer), graph.shapes[layer.name]
        # A kernel gives up the rim of the window that it does not cover, as far as that is padding.
        down, across = (
            min((window.size[a] - kernel[a]) // 2, window.padding[a], window.padding[a + 2]) for a in (0, 1)
        )
        top, left, bottom, right = window.padding
        size = window.size[0] - 2 * down, window.size[1] - 2 * across
        weights = numbers.weights[channels, down : down + size[0], across : across + size[1]].astype(np.float64)
        if size[0] == 1 < window.stride[0] and (size[1] > 1 or layer.depthwise):
            # hls4ml ignores the stride between rows for a kernel of one row, so this one gets a row of zeros.
            weights, size, bottom = np.pad(weights, [(0, 0), (0, 1), (0, 0), (0, 0)]), (2, size[1]), bottom + 1
        window = Window(size, window.stride, (top - down, left - across, bottom - down, right - across))
        source = self._padded(name, source, shape, self.network.operands(layer), window, numbers.pad)
        laid_out = weights.transpose(1, 2, 0, 3) if layer.depthwise else weights.transpose(1, 2, 3, 0)
        return self._multiply(
            "DepthwiseConv2D" if layer.depthwise else "Conv2D",
            layer,
            name,
            source,
            self.pace.conv_reuse(shape, window, len(weights), layer.depthwise),
            weight_data=laid_out,
            **{"depthwise_data": laid_out} if layer.depthwise else {},
            bias_data=numbers.bias[channels].astype(np.float64),
            n_chan=shape.channels,
            n_filt=len(weights),
            **geometry_of(window.padded(shape), result, filt=size, stride=window.stride),
        )

    def _sum_of_two(self, layer: Add, sources: list[str]) -> str:
        numbers, name, shape = (
            self.network.parameters[layer.name],
            node_name(layer.name),
            self.network.graph.shapes[layer.name],
        )
        terms, sums = [], Interval.of_width(self._sum_bits(layer), signed=True)
        for index, (source, depth) in enumerate(zip(sources, skip_depths(self.network.graph, layer), strict=True)):
            self._deepen(source, depth)
            weights, bias = numbers.weights[:, 0, index, 0].astype(np.int64), numbers.bias * index
            terms.append(self._affine(f"{name}_term{index}", source, shape, sums, weights, bias))
        return self._add("Merge", f"{name}_sums", terms, {"result": self._sums(layer)}, op="add")

    def _lookup(self, layer: Lookup, source: str) -> None:
        """hls4ml indexes the table by the input's bits, so negative inputs come last."""
        table, values = self.network.tables[layer.name], integer_type(self.network.ranges[layer.name])
        entries = np.roll(table, self.network.operands(layer).low).astype(np.float64)
        precision = {"result": values, "table": values}
        self._add("UnaryLUT", node_name(layer.name), [source], precision, table_data=entries, activation="unary_lut")

    def _dense(self, layer: Dense, source: str) -> str:
        numbers, shape = self.network.parameters[layer.name], self.network.graph.source_shape(layer)
        name = node_name(layer.name)
        reuse = self.pace.dense_reuse(shape, layer.units)
        beats = shape.channels // self.beat_values.get(source, shape.channels)
        self._deepen(source, beats * self.pace.depth_while_busy(shape, reuse))
        precision = {"result": integer_type(self.network.ranges[layer.inputs[0]])}
        flat = self._add("Reshape", f"{name}_flat", [source], precision, target_shape=[shape.size])
        weights, bias = numbers.weights.reshape(layer.units, -1).T.astype(np.float64), numbers.bias.astype(np.float64)
        sizes = {"n_in": shape.size, "n_out": layer.units}
        return self._multiply("Dense", layer, f"{name}_sums", flat, reuse, weight_data=weights, bias_data=bias, **sizes)

    def _requantise(self, layer: Summing, sums: str) -> None:
        """One fixed-point type holds every `multiplier / 2**shift` exactly; adding a half and truncating rounds."""
        numbers, shape = self.network.parameters[layer.name], self.network.graph.shapes[layer.name]
        fraction, values = int(numbers.shift.max()), self.network.ranges[layer.name]
        width = max(2, int((numbers.multiplier << fraction - numbers.shift).max()).bit_length())
        precision = {
            "scale": f"ap_ufixed<{width},{width - fraction}>",
            "bias": "ap_ufixed<1,0>",
            "result": f"ap_{'' if values.signed else 'u'}fixed<{values.bits},{values.bits},AP_TRN,AP_SAT>",
        }
        scale, half = np.ldexp(numbers.multiplier.astype(np.float64), -numbers.shift), np.full(shape.channels, 0.5)
        sizes = {"n_in": shape.size, "n_filt": -1 if isinstance(layer, Dense) else shape.channels}
        self._add("ApplyAlpha", node_name(layer.name), [sums], precision, scale_data=scale, bias_data=half, **sizes)
        readers = self.network.graph.readers(layer.name)
        if isinstance(layer, Dense) and len(readers) < 2 and all(isinstance(each, Dense) for each in readers):
            count = values_per_beat(layer.units, max(self.network.sum_range(layer).bits + 1, values.bits))
            self.beat_values |= dict.fromkeys((sums, node_name(layer.name)), count)

    def _pool(self, layer: MaxPool, source: str) -> None:
        graph, values = self.network.graph, self.network.ranges[layer.name]
        name, window, shape = node_name(layer.name), graph.window(layer), graph.source_shape(layer)
        source = self._padded(
            name, source, shape, values, window, np.full(shape.channels, values.low) if values.signed else None
        )
        geometry = geometry_of(window.padded(shape), graph.shapes[layer.name], pool=window.size, stride=window.stride)
        precision = {"result": integer_type(values), "accum": integer_type(values)}
        self._add("MaxPooling2D", name, [source], precision, n_filt=shape.channels, **geometry)
        if window.size != window.stride:
            self.sliding_pools.append(name)

    def _sum_bits(self, layer: Summing) -> int:
        """Partial sums may wrap around; the finished one fits."""
        return max(self.network.sum_range(layer).bits + 1, 3)

    def _sums(self, layer: Summing) -> str:
        return f"ap_int<{self._sum_bits(layer)}>"
