"""The integer network as ONNX: uint8 NCHW in, int32 scores out, integer operators only."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from ..core.graph import INPUT, Conv, MaxPool, Weighted
from ..core.network import MAX_SHIFT, Interval, Network

OPSET, IR_VERSION = 17, 8
# onnxruntime's uint8 x int8 product saturates on some CPUs, so weights travel as uint8 too.
_WEIGHT_ZERO_POINT = 128
# Div rounds towards zero. This lifts any scaled sum above zero, and every shift divides it.
_LIFT = 1 << MAX_SHIFT + 1


def zero_point(values: Interval) -> int:
    """What a hidden layer's uint8 tensor adds to its values."""
    return -values.low


def to_onnx(network: Network, classes: Sequence[str] = ()) -> onnx.ModelProto:
    """Each layer's output is the tensor of the layer's name."""
    graph, builder = network.graph, _Builder(network)
    for layer in graph.layers:
        builder.prefix = layer.name
        if isinstance(layer, MaxPool):
            builder.node("MaxPool", *layer.inputs, output=layer.name, kernel_shape=layer.size, strides=layer.size)
        else:
            builder.requantise(layer, builder.sums(layer))
    height, width, channels = graph.input_shape
    pixels = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["N", channels, height, width])
    scores = helper.make_tensor_value_info(graph.output, TensorProto.INT32, ["N", graph.classes])
    model = helper.make_model(
        helper.make_graph(builder.nodes, "network", [pixels], [scores], builder.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="evo-export",
    )
    helper.set_model_props(model, {"classes": json.dumps(list(classes))})
    return model


class _Builder:
    def __init__(self, network: Network) -> None:
        self.network, self.prefix = network, ""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.prefix}/{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, role: str, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        name = f"{self.prefix}/{role}"
        self.constants.append(numpy_helper.from_array(np.asarray(values).astype(dtype), name))
        return name

    def sums(self, layer: Weighted) -> str:
        numbers, (source,) = self.network.parameters[layer.name], layer.inputs
        values = self.network.ranges[source]
        zero_points = (
            self.constant("input_zero_point", zero_point(values), np.uint8),
            self.constant("weight_zero_point", _WEIGHT_ZERO_POINT, np.uint8),
        )

        def multiply(tensor: str, role: str, weights: NDArray[np.integer]) -> str:
            stored = weights.astype(np.int64).transpose(0, 3, 1, 2) + _WEIGHT_ZERO_POINT
            if isinstance(layer, Conv):
                pads = [side // 2 for side in stored.shape[2:]] * 2
                return self.node("ConvInteger", tensor, self.constant(role, stored, np.uint8), *zero_points, pads=pads)
            matrix = self.constant(role, stored.reshape(len(stored), -1).T, np.uint8)
            return self.node("MatMulInteger", self.node("Flatten", tensor), matrix, *zero_points)

        sums = multiply(source, "weights", numbers.weights)
        if not numbers.mac.stages:
            return sums
        table = numbers.mac.residue(np.arange(values.low, values.high + 1)) + zero_point(values)
        indices = self.node("Cast", source, to=TensorProto.INT32)
        residues = self.node("Gather", self.constant("residue_table", table, np.uint8), indices)
        return self.node("Sub", sums, multiply(residues, "weight_residues", numbers.mac.residue(numbers.weights)))

    def requantise(self, layer: Weighted, sums: str) -> None:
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
            operand = per_channel[:, None, None] if isinstance(layer, Conv) else per_channel
            tensor = self.node(operator, tensor, self.constant(role, operand))
        limits = self.constant("low", values.low + offset), self.constant("high", values.high + offset)
        tensor = self.node("Clip", tensor, *limits)
        if is_scores:
            self.node("Cast", tensor, output=layer.name, to=TensorProto.INT32)
            return
        if not isinstance(layer, Conv):
            tensor = self.node("Unsqueeze", tensor, self.constant("map_axes", [2, 3]))
        self.node("Cast", tensor, output=layer.name, to=TensorProto.UINT8)
