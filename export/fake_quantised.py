"""The integer network as float operators between quantisers: QDQ for embedded runtimes, QONNX for FINN.

Every activation's scale is 1 and a channel's weight scale is its rescale, so the integers are the network's own.
Only the rescale, a float product rounded to even, can differ from the golden model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

from ..core import golden
from ..core.encoding import Codes
from ..core.errors import BadInput, CheckFailed
from ..core.graph import INPUT
from ..core.layers import Add, Dense, Lookup, MaxPool, Summing
from ..core.network import Interval, Network
from .nodes import Nodes, as_input, numbers_of
from .runtime import run_in_batches

_QONNX = "qonnx.custom_op.general"


class Agreement(NamedTuple):
    agreement: float
    """The share of inputs that get the golden model's class."""
    identical_scores: float
    """The share that get all of its scores."""


def to_fake_quantised(network: Network, outputs: Mapping[str, Any], kind: str) -> onnx.ModelProto:
    if approximate := [name for name, numbers in network.parameters.items() if numbers.mac.stages]:
        raise BadInput(f"{kind} has no approximate multiplier, which {approximate[0]} uses; pass --mac exact")
    builder = _Qonnx(network) if kind == "qonnx" else _Qdq(network)
    return builder.build(outputs)


def agreement(model: onnx.ModelProto, network: Network, images: Codes) -> Agreement:
    """In onnxruntime. It lacks QONNX's quantisers, so there they run as their definition in standard operators."""
    if any(node.domain == _QONNX for node in model.graph.node):
        model = _spelt_out(model)
    inputs = as_input(network, images).astype(
        helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    )
    found, expected = np.floor(run_in_batches(model.SerializeToString(), inputs) + 0.5), golden.run(network, images)
    if abs(found - expected).mean() > 0.1 * expected.std() + 1:
        raise CheckFailed("the file's scores are far from the golden model's; use the default --format, which is exact")
    return Agreement(
        float((found.argmax(axis=1) == expected.argmax(axis=1)).mean()), float((found == expected).all(axis=1).mean())
    )


class _Builder(Nodes, ABC):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    @abstractmethod
    def activations(self, tensor: str, values: Interval, role: str = "output") -> str: ...

    @abstractmethod
    def weights(self, whole: Any, rescale: Any, bits: int) -> str: ...

    def bias(self, whole: Any, rescale: Any) -> str:
        return self.real("bias", whole * rescale)

    def real(self, role: str, values: Any) -> str:
        return self.constant(role, values, np.float32)

    def build(self, outputs: Mapping[str, Any]) -> onnx.ModelProto:
        graph, input_map = self.network.graph, numbers_of(self.network)
        source = (
            self.node("Cast", self.encoded(input_map, graph.input_shape), to=TensorProto.FLOAT) if input_map else INPUT
        )
        tensors = {INPUT: self.activations(source, self.network.ranges[INPUT])}
        for layer in graph.layers:
            self.prefix, sources = layer.name, [tensors[name] for name in layer.inputs]
            if isinstance(layer, MaxPool):
                size, stride, padding = graph.window(layer)
                result = self.node("MaxPool", *sources, kernel_shape=size, strides=stride, pads=padding)
            elif isinstance(layer, Lookup) and (slope := _slope(self.network, layer)):
                result = self.node("Mul", *sources, self.real("slope", slope))
            elif isinstance(layer, Lookup):
                place = self.node("Sub", *sources, self.real("low", self.network.operands(layer).low))
                result = self.node(
                    "Gather",
                    self.real("table", self.network.tables[layer.name]),
                    self.node("Cast", place, to=TensorProto.INT64),
                )
            else:
                result = self._sums(layer, sources)
                result = self.node("Relu", result) if layer.relu else result
            if layer.name != graph.output:
                result = self.activations(result, self.network.ranges[layer.name])
                on_maps = isinstance(layer, Dense) and not all(
                    isinstance(each, Dense) for each in graph.readers(layer.name)
                )
                tensors[layer.name] = (
                    self.node("Reshape", result, self.constant("map", [0, -1, 1, 1])) if on_maps else result
                )
        self.nodes[-1].output[0] = graph.output
        model = self.model(self.network, TensorProto.FLOAT, outputs)
        if not input_map:
            model.graph.input[0].type.tensor_type.elem_type = TensorProto.FLOAT
        return model

    def _sums(self, layer: Summing, sources: list[str]) -> str:
        numbers, (size, stride, padding) = self.network.parameters[layer.name], self.network.graph.window(layer)
        rescale, weights = np.ldexp(numbers.multiplier, -numbers.shift), numbers.weights.transpose(0, 3, 1, 2)
        if isinstance(layer, Add):
            terms = [
                self.node("Mul", source, self.real(f"weights{n}", weights[:, :, :, n] * rescale[:, None, None]))
                for n, source in enumerate(sources)
            ]
            return self.node(
                "Add", self.node("Add", *terms), self.real("bias", (numbers.bias * rescale)[:, None, None])
            )
        if isinstance(layer, Dense):
            matrix = self.weights(weights.reshape(len(weights), -1), rescale, numbers.weight_bits)
            flat = self.activations(self.node("Flatten", *sources), self.network.operands(layer), "flat")
            return self.node("Gemm", flat, matrix, self.bias(numbers.bias, rescale), transB=1)
        (source,) = sources
        if numbers.pad is not None and numbers.pad.any():
            pad, sides = (
                self.real("pad_values", numbers.pad[:, None, None]),
                self.constant("padding", [0, 0, *padding[:2], 0, 0, *padding[2:]]),
            )
            source = self.node("Add", self.node("Pad", self.node("Sub", source, pad), sides), pad)
            source, padding = self.activations(source, self.network.operands(layer), "padded"), (0, 0, 0, 0)
        kernels = self.weights(weights, rescale, numbers.weight_bits)
        geometry = {
            "kernel_shape": size,
            "strides": stride,
            "pads": padding,
            "dilations": (1, 1),
            "group": len(weights) if layer.depthwise else 1,
        }
        return self.node("Conv", source, kernels, self.bias(numbers.bias, rescale), **geometry)


class _Qdq(_Builder):
    def activations(self, tensor: str, values: Interval, role: str = "output") -> str:
        if values.bits < 8:
            tensor = self.node(
                "Clip", tensor, self.real(f"{role}_low", values.low), self.real(f"{role}_high", values.high)
            )
        scale = self.real(f"{role}_scale", 1), self.constant(f"{role}_zero_point", 128 * values.signed, np.uint8)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", tensor, *scale), *scale)

    def weights(self, whole: Any, rescale: Any, bits: int) -> str:
        """As uint8, because onnxruntime's uint8 x int8 product saturates on some CPUs."""
        zero_point = self.constant("weight_zero_point", np.full(len(whole), 128), np.uint8)
        stored = self.constant("weights", whole.astype(np.int64) + 128, np.uint8)
        return self.node("DequantizeLinear", stored, self.real("weight_scale", rescale), zero_point, axis=0)

    def bias(self, whole: Any, rescale: Any) -> str:
        return self.node(
            "DequantizeLinear", self.constant("bias", whole, np.int32), self.real("bias_scale", rescale), axis=0
        )


class _Qonnx(_Builder):
    def activations(self, tensor: str, values: Interval, role: str = "output") -> str:
        return tensor if role == "flat" else self._quant(role, tensor, 1, values)

    def weights(self, whole: Any, rescale: Any, bits: int) -> str:
        scale = rescale.reshape(-1, *[1] * (whole.ndim - 1))
        stored = self.real("weights", whole * scale)
        if bits == 1 and whole.all():
            return self.node("BipolarQuant", stored, self.real("weight_scale", scale), domain=_QONNX)
        return self._quant("weight", stored, scale, Interval.of_width(max(bits, 2), signed=True))

    def build(self, outputs: Mapping[str, Any]) -> onnx.ModelProto:
        """FINN wants a batch of one, and every tensor's shape."""
        model = super().build(outputs)
        model.opset_import.append(helper.make_opsetid(_QONNX, 1))
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim[0].dim_value = 1
        names = {name for node in model.graph.node for name in node.output}
        inferred = onnx.shape_inference.infer_shapes(_spelt_out(model, batch=1)).graph.value_info
        model.graph.value_info.extend(value for value in inferred if value.name in names)
        return model

    def _quant(self, role: str, tensor: str, scale: Any, values: Interval) -> str:
        numbers = (
            self.real(f"{role}_scale", scale),
            self.real(f"{role}_zero_point", 0),
            self.real(f"{role}_bits", values.bits),
        )
        return self.node(
            "Quant", tensor, *numbers, domain=_QONNX, signed=int(values.signed), narrow=0, rounding_mode="ROUND"
        )


def _slope(network: Network, layer: Lookup) -> float | None:
    """For a table that is only a product and its quantiser's saturation, as ReLU6 is. FINN takes no other."""
    table, (low, high) = network.tables[layer.name], network.ranges[layer.name]
    values = np.arange(len(table)) + network.operands(layer).low
    rising = (values > 0) & (table < high)
    if not rising.any():
        return None
    slope = (
        ((table - 0.5) / values.clip(min=1))[values > 0].max() + ((table + 0.5) / values.clip(min=1))[rising].min()
    ) / 2
    return float(slope) if (np.rint(values * slope).clip(low, high) == table).all() else None


def _spelt_out(model: onnx.ModelProto, batch: int | None = None) -> onnx.ModelProto:
    plain, nodes = onnx.ModelProto(), Nodes()
    plain.CopyFrom(model)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        nodes.prefix = f"{node.name}/spelt"
        if node.domain != _QONNX:
            nodes.nodes.append(node)
            continue
        scaled = nodes.node("Div", *node.input[:2])
        if node.op_type == "Quant":
            bits, signed = (
                onnx.numpy_helper.to_array(constants[node.input[3]]),
                helper.get_node_attr_value(node, "signed"),
            )
            low, high = Interval.of_width(int(bits), bool(signed))
            whole = nodes.node(
                "Round",
                nodes.node(
                    "Clip", scaled, nodes.constant("low", low, np.float32), nodes.constant("high", high, np.float32)
                ),
            )
        else:
            whole = nodes.node("Sign", scaled)
        nodes.node("Mul", whole, node.input[1], output=node.output[0])
    for field in ("node", "value_info"):
        plain.graph.ClearField(field)
    plain.graph.node.extend(nodes.nodes)
    plain.graph.initializer.extend(nodes.constants)
    for value in (*plain.graph.input, *plain.graph.output) if batch is None else ():
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    return plain
