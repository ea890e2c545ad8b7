"""What every ONNX file that we write shares: its input, its metadata, and a way to add nodes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from ..core.encoding import Codes, Numbers
from ..core.graph import INPUT
from ..core.layers import Shape
from ..core.network import Network

OPSET, IR_VERSION = 17, 8


def numbers_of(network: Network) -> Numbers | None:
    """The encoding that the file has to apply, which for pixels is none."""
    return network.encoding if isinstance(network.encoding, Numbers) else None


def input_type(network: Network) -> np.dtype[Any]:
    """Behind an input map float32, unless that is too coarse for the map's steps."""
    if not (input_map := numbers_of(network)):
        return np.dtype(np.uint8)
    exact = input_map.decode(np.arange(256, dtype=np.uint8)[:, None])
    with np.errstate(over="ignore"):
        error = abs(exact.astype(np.float32) - exact)
    return np.dtype(np.float32 if (error < 0.01 * np.array(input_map.step)).all() else np.float64)


def as_input(network: Network, images: Codes) -> NDArray[Any]:
    """Channels first, or just the columns of a table's rows."""
    values = network.encoding.decode(images).astype(input_type(network))
    is_table = numbers_of(network) and network.graph.input_shape.pixels == 1
    return np.ascontiguousarray(values[:, 0, 0] if is_table else values.transpose(0, 3, 1, 2))


class Nodes:
    def __init__(self) -> None:
        self.prefix = INPUT
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.prefix}/{operator}{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [output], f"{self.prefix}/{len(self.nodes)}", **attributes)
        )
        return output

    def constant(self, role: str, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        name = f"{self.prefix}/{role}"
        self.constants.append(numpy_helper.from_array(np.asarray(values).astype(dtype), name))
        return name

    def encoded(self, input_map: Numbers, shape: Shape) -> str:
        """The input's values from 0 to 255, as float64."""
        tensor = self.node("Cast", INPUT, to=TensorProto.DOUBLE)
        if shape.pixels == 1:
            tensor = self.node("Unsqueeze", tensor, self.constant("map_axes", [2, 3]))
        for operator, role, values in (("Sub", "low", input_map.low), ("Div", "step", input_map.step)):
            tensor = self.node(operator, tensor, self.constant(role, np.reshape(values, (-1, 1, 1)), np.float64))
        limits = self.constant("lowest", 0, np.float64), self.constant("highest", 255, np.float64)
        return self.node("Clip", self.node("Round", tensor), *limits)

    def model(self, network: Network, score_type: int, outputs: Mapping[str, Any]) -> onnx.ModelProto:
        graph, example = network.graph, as_input(network, np.zeros((1, *network.graph.input_shape), np.uint8))
        source = helper.make_tensor_value_info(
            INPUT, helper.np_dtype_to_tensor_dtype(example.dtype), ["N", *example.shape[1:]]
        )
        scores = helper.make_tensor_value_info(graph.output, score_type, ["N", graph.score_count])
        model = helper.make_model(
            helper.make_graph(self.nodes, "network", [source], [scores], self.constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="evo-export",
        )
        helper.set_model_props(model, {key: json.dumps(value) for key, value in outputs.items()})
        return model
