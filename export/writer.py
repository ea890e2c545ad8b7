"""The integer network as ONNX: uint8 NCHW in, int32 scores out, integer operators only but for an input map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from ..core.encoding import Numbers
from ..core.graph import INPUT
from ..core.layers import NO_PADDING, Add, Dense, Lookup, MaxPool, Padding, Summing
from ..core.network import MAX_SHIFT, Integers, Interval, Network
from .nodes import Nodes, numbers_of

_ENCODED = "input/encoded"
# onnxruntime's uint8 x int8 product saturates on some CPUs, so weights travel as uint8 too.
_WEIGHT_ZERO_POINT = 128
# Div rounds towards zero. This lifts any scaled sum above zero, and every shift divides it.
_LIFT = 1 << MAX_SHIFT + 1


def zero_point(values: Interval) -> int:
    """What a hidden layer's uint8 tensor adds to its values."""
    return -values.low


def to_onnx(network: Network, outputs: Mapping[str, Any] = {}) -> onnx.ModelProto:
    """Each layer's output is the tensor of the layer's name."""
    graph, builder = network.graph, _Builder(network)
    if numbers := numbers_of(network):
        builder.encode(numbers)
    for layer in graph.layers:
        builder.prefix = layer.name
        if isinstance(layer, MaxPool):
            size, stride, padding = graph.window(layer)
            source = builder.padded(builder.tensor(layer.inputs[0]), padding)
            builder.node("MaxPool", source, output=layer.name, kernel_shape=size, strides=stride)
        elif isinstance(layer, Lookup):
            table = network.tables[layer.name] + zero_point(network.ranges[layer.name])
            builder.look_up(builder.tensor(layer.inputs[0]), "table", table, layer.name)
        else:
            builder.requantise(layer, builder.added(layer) if isinstance(layer, Add) else builder.sums(layer))
    return builder.model(network, TensorProto.INT32, outputs)


class _Builder(Nodes):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def tensor(self, name: str) -> str:
        return _ENCODED if name == INPUT and numbers_of(self.network) else name

    def encode(self, input_map: Numbers) -> None:
        self.node(
            "Cast", self.encoded(input_map, self.network.graph.input_shape), output=_ENCODED, to=TensorProto.UINT8
        )

    def padded(self, tensor: str, padding: Padding, values: Integers | None = None) -> str:
        """With the lowest value there is, or one for each channel."""
        if not any(padding):
            return tensor
        top, left, bottom, right = padding
        sides = self.constant("padding", [0, 0, top, left, 0, 0, bottom, right])
        if values is None:
            return self.node("Pad", tensor, sides)
        values_name = self.constant("pad_values", values[:, None, None], np.int32)
        about_zero = self.node("Sub", self.node("Cast", tensor, to=TensorProto.INT32), values_name)
        return self.node(
            "Cast", self.node("Add", self.node("Pad", about_zero, sides), values_name), to=TensorProto.UINT8
        )

    def look_up(self, tensor: str, role: str, table: Integers, output: str = "") -> str:
        indices = self.node("Cast", tensor, to=TensorProto.INT32)
        return self.node("Gather", self.constant(role, table, np.uint8), indices, output=output)

    def added(self, layer: Add) -> str:
        terms = []
        for index, name in enumerate(layer.inputs):
            tensor = self.node("Cast", self.tensor(name), to=TensorProto.INT32)
            tensor = self.node(
                "Sub", tensor, self.constant(f"zero_point{index}", zero_point(self.network.ranges[name]), np.int32)
            )
            weights = self.network.parameters[layer.name].weights[:, :, index : index + 1, 0]
            terms.append(self.node("Mul", tensor, self.constant(f"weights{index}", weights, np.int32)))
        return self.node("Add", *terms)

    def sums(self, layer: Summing) -> str:
        numbers, source = self.network.parameters[layer.name], self.tensor(layer.inputs[0])
        values, (_, stride, padding) = self.network.operands(layer), self.network.graph.window(layer)
        if numbers.pad is not None:
            source, padding = self.padded(source, padding, numbers.pad + zero_point(values)), NO_PADDING
        zero_points = (
            self.constant("input_zero_point", zero_point(values), np.uint8),
            self.constant("weight_zero_point", _WEIGHT_ZERO_POINT, np.uint8),
        )

        def multiply(tensor: str, role: str, weights: NDArray[np.integer]) -> str:
            stored = weights.astype(np.int64).transpose(0, 3, 1, 2) + _WEIGHT_ZERO_POINT
            if isinstance(layer, Dense):
                matrix = self.constant(role, stored.reshape(len(stored), -1).T, np.uint8)
                return self.node("MatMulInteger", self.node("Flatten", tensor), matrix, *zero_points)
            geometry = {"pads": padding, "strides": stride, "group": len(stored) if layer.depthwise else 1}
            return self.node("ConvInteger", tensor, self.constant(role, stored, np.uint8), *zero_points, **geometry)

        sums = multiply(source, "weights", numbers.weights)
        if not numbers.mac.stages:
            return sums
        table = numbers.mac.residue(np.arange(values.low, values.high + 1)) + zero_point(values)
        residues = self.look_up(source, "residue_table", table)
        return self.node("Sub", sums, multiply(residues, "weight_residues", numbers.mac.residue(numbers.weights)))

    def requantise(self, layer: Summing, sums: str) -> None:
        numbers, values = self.network.parameters[layer.name], self.network.ranges[layer.name]
        is_scores = layer.name == self.network.graph.output
        offset = 0 if is_scores else zero_point(values)
        lift = _LIFT if values.signed else 0
        rounding = numbers.bias * numbers.multiplier + (1 << numbers.shift - 1)
        steps = [("Mul", "multiplier", numbers.multiplier), ("Add", "bias_and_half", rounding + lift)]
        steps.append(("Div", "divisor", 1 << numbers.shift))
        if lift:
            steps.append(("Sub", "lift", (lift >> numbers.shift) - offset))
        tensor = self.node("Cast", sums, to=TensorProto.INT64)
        for operator, role, per_channel in steps:
            operand = per_channel if isinstance(layer, Dense) else per_channel[:, None, None]
            tensor = self.node(operator, tensor, self.constant(role, operand))
        limits = self.constant("low", values.low + offset), self.constant("high", values.high + offset)
        tensor = self.node("Clip", tensor, *limits)
        if is_scores:
            self.node("Cast", tensor, output=layer.name, to=TensorProto.INT32)
            return
        if isinstance(layer, Dense):
            tensor = self.node("Unsqueeze", tensor, self.constant("map_axes", [2, 3]))
        self.node("Cast", tensor, output=layer.name, to=TensorProto.UINT8)
