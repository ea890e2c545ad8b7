"""A way to add nodes and constants to an ONNX graph."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from ..core.graph import INPUT
from ..core.layers import Padding


class Nodes:
    """Each method returns the name of the tensor that it adds."""

    def __init__(self) -> None:
        self.prefix = INPUT
        """The start of every new name, which is the layer that is being added."""
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        number = len(self.nodes)
        output = output or f"{self.prefix}/{operator}{number}"
        self.nodes.append(helper.make_node(operator, inputs, [output], f"{self.prefix}/{number}", **attributes))
        return output

    def constant(self, role: str, values: ArrayLike, dtype: DTypeLike = np.int64) -> str:
        name = f"{self.prefix}/{role}"
        if name in self.constants:
            name += str(len(self.constants))
        self.constants[name] = numpy_helper.from_array(np.asarray(values).astype(dtype), name)
        return name

    def real(self, role: str, values: ArrayLike) -> str:
        return self.constant(role, values, np.float32)

    def cast(self, tensor: str, dtype: DTypeLike, output: str = "") -> str:
        return self.node("Cast", tensor, output=output, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def as_map(self, rows: str) -> str:
        """Turns N x C into N x C x 1 x 1."""
        return self.node("Reshape", rows, self.constant("map_shape", [0, -1, 1, 1]))

    def zero_padded(self, tensor: str, padding: Padding) -> str:
        top, left, bottom, right = padding
        return self.node("Pad", tensor, self.constant("padding", [0, 0, top, left, 0, 0, bottom, right]))

    def padded_with(self, tensor: str, padding: Padding, values: ArrayLike, dtype: DTypeLike) -> str:
        """Pad takes one value for all channels, so each channel's is taken off before and put back after."""
        offsets = self.constant("pad_values", per_channel(values), dtype)
        return self.node("Add", self.zero_padded(self.node("Sub", tensor, offsets), padding), offsets)


def per_channel(values: ArrayLike) -> np.ndarray[Any, Any]:
    """Shapes a value for each channel so that it broadcasts over N x C x H x W."""
    return np.reshape(values, (-1, 1, 1))
