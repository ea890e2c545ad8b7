"""The network as hls4ml's layer list. Every precision is stated: hls4ml's own guesses change the numbers."""

from itertools import groupby
from typing import Any

import numpy as np

from ..core.graph import INPUT, Conv, Dense, Kernel, MaxPool, Shape, Weighted
from ..core.network import Interval, Network
from .sizing import Pace, branch_depth, values_per_beat

_MOST_READERS = 7  # of one stream, in hls4ml


def node_name(layer: str) -> str:
    """A prefix keeps any layer's name clear of C++'s and hls4ml's reserved words."""
    return f"l_{layer}"


class LayerList:
    def __init__(self, network: Network, pace: Pace) -> None:
        self.network, self.pace = network, pace
        self.layers: list[dict[str, Any]] = []
        self.settings: dict[str, dict[str, Any]] = {}
        self.depths: dict[str, int] = {}
        """Of the FIFO behind each node."""
        self.beat_values: dict[str, int] = {}
        """The values in each beat that a dense layer's nodes give."""
        self.ilm_stages: dict[str, int] = {}
        self.multipliers = 0

        graph, pixel = network.graph, _integer(network.ranges[INPUT])
        self._add("InputLayer", node_name(INPUT), [], {"result": pixel}, input_shape=list(graph.input_shape))
        for layer in graph.layers:
            if isinstance(layer, MaxPool):
                self._pool(layer)
            else:
                self._requantise(layer, self._conv(layer) if isinstance(layer, Conv) else self._dense(layer))

    def _add(self, kind: str, name: str, inputs: list[str], precision: dict[str, str], **attributes: Any) -> str:
        self.layers.append(
            {"class_name": kind, "name": name, "inputs": inputs, "data_format": "channels_last"} | attributes
        )
        self.settings[name] = {"Precision": precision}
        self.depths[name] = 2
        return name

    def _multiply(self, kind: str, layer: Weighted, name: str, source: str, reuse: int, **attributes: Any) -> str:
        numbers, sums = self.network.parameters[layer.name], self._sums(layer)
        # hls4ml takes ap_int<2> for ternary weights, and would read -2 as 1.
        weight = f"ap_fixed<{numbers.weight_bits},{numbers.weight_bits}>"
        self._add(kind, name, [source], {"weight": weight, "bias": sums, "accum": sums, "result": sums}, **attributes)
        self.settings[name]["ReuseFactor"] = reuse
        self.multipliers += attributes["weight_data"].size // reuse
        if numbers.mac.stages:
            self.ilm_stages[name] = numbers.mac.stages
        return name

    def _conv(self, layer: Conv) -> str:
        """A branch for each run of one kernel shape, so that no multiplier serves a tap that does not exist."""
        numbers, shape = self.network.parameters[layer.name], self.network.graph.source_shape(layer)
        name, window = node_name(layer.name), layer.window(shape)
        runs = [(kernel, len(list(run))) for kernel, run in groupby(layer.kernels)]
        self.depths[node_name(layer.inputs[0])] = self.pace.depth_while_busy(shape, self._padding_cycles(shape, window))
        sources = self._copies(node_name(layer.inputs[0]), f"{name}_copy", len(runs), shape, layer)
        joined, first = "", 0
        for index, (((height, width), count), source) in enumerate(zip(runs, sources, strict=True)):
            top, left = (window[0] - height) // 2, (window[1] - width) // 2
            weights = numbers.weights[first : first + count, top : top + height, left : left + width]
            branch = self._multiply(
                "Conv2D",
                layer,
                f"{name}_{height}x{width}_{index}",
                source,
                self.pace.conv_reuse(shape, (height, width), count),
                weight_data=weights.transpose(1, 2, 3, 0).astype(np.float64),
                bias_data=numbers.bias[first : first + count].astype(np.float64),
                n_chan=shape.channels,
                n_filt=count,
                **_geometry(shape, shape, "filt", (height, width), stride=(1, 1), padding=(height // 2, width // 2)),
            )
            if len(runs) > 1:
                self.depths[branch] = branch_depth(shape, window)
            if joined:
                inputs, precision = [joined, branch], {"result": self._sums(layer)}
                branch = self._add("Concatenate", f"{name}_join{index}", inputs, precision, axis=3, op="concatenate3d")
            joined, first = branch, first + count
        return joined

    def _padding_cycles(self, shape: Shape, window: Kernel) -> int:
        """A convolution takes no input while it works through the padding between two images."""
        return self.pace.cycles_per_image * (window[0] // 2) // shape.height

    def _copies(self, source: str, name: str, count: int, shape: Shape, reader: Conv) -> list[str]:
        if count == 1:
            return [source]
        shares = [len(part) for part in np.array_split(range(count), min(count, _MOST_READERS))]
        outputs = [f"{name}_{index}" for index in range(len(shares))]
        precision = {"result": _integer(self.network.ranges[reader.inputs[0]])}
        self._add("Clone", name, [source], precision, size=shape.size, outputs=outputs)
        self.depths[name] = branch_depth(shape, reader.window(shape))
        nested = (
            self._copies(output, f"{output}_copy", n, shape, reader) for output, n in zip(outputs, shares, strict=True)
        )
        return [copy for copies in nested for copy in copies]

    def _dense(self, layer: Dense) -> str:
        numbers, shape = self.network.parameters[layer.name], self.network.graph.source_shape(layer)
        name, source = node_name(layer.name), node_name(layer.inputs[0])
        reuse = self.pace.dense_reuse(shape, layer.units)
        beats = shape.channels // self.beat_values.get(source, shape.channels)
        self.depths[source] = beats * self.pace.depth_while_busy(shape, reuse)
        precision = {"result": _integer(self.network.ranges[layer.inputs[0]])}
        flat = self._add("Reshape", f"{name}_flat", [source], precision, target_shape=[shape.size])
        weights, bias = numbers.weights.reshape(layer.units, -1).T.astype(np.float64), numbers.bias.astype(np.float64)
        sizes = {"n_in": shape.size, "n_out": layer.units}
        return self._multiply("Dense", layer, f"{name}_sums", flat, reuse, weight_data=weights, bias_data=bias, **sizes)

    def _requantise(self, layer: Weighted, sums: str) -> None:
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
        sizes = {"n_in": shape.size, "n_filt": shape.channels if isinstance(layer, Conv) else -1}
        self._add("ApplyAlpha", node_name(layer.name), [sums], precision, scale_data=scale, bias_data=half, **sizes)
        self.settings[node_name(layer.name)]["Trace"] = True
        if isinstance(layer, Dense):
            count = values_per_beat(layer.units, max(self.network.sum_range(layer).bits + 1, values.bits))
            self.beat_values |= dict.fromkeys((sums, node_name(layer.name)), count)

    def _pool(self, layer: MaxPool) -> None:
        graph, values = self.network.graph, _integer(self.network.ranges[layer.name])
        geometry = _geometry(
            graph.source_shape(layer), graph.shapes[layer.name], "pool", layer.size, layer.size, (0, 0)
        )
        name, source, channels = node_name(layer.name), node_name(layer.inputs[0]), graph.shapes[layer.name].channels
        self._add("MaxPooling2D", name, [source], {"result": values, "accum": values}, n_filt=channels, **geometry)
        self.settings[name]["Trace"] = True

    def _sums(self, layer: Weighted) -> str:
        """Partial sums may wrap around; the finished one fits."""
        return f"ap_int<{max(self.network.sum_range(layer).bits + 1, 3)}>"


def _integer(values: Interval) -> str:
    return f"ap_{'' if values.signed else 'u'}fixed<{values.bits},{values.bits}>"


def _geometry(
    source: Shape, result: Shape, kind: str, window: Kernel, stride: Kernel, padding: Kernel
) -> dict[str, int]:
    sizes = {"in": source[:2], "out": result[:2], kind: window, "stride": stride}
    named = {
        f"{role}_{axis}": size[index] for role, size in sizes.items() for index, axis in enumerate(("height", "width"))
    }
    return named | {"pad_top": padding[0], "pad_bottom": padding[0], "pad_left": padding[1], "pad_right": padding[1]}
