"""QDQ, for embedded runtimes: float operators between QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnx
from numpy.typing import NDArray

from ..core.encoding import NARROW_BITS, Numbers
from ..core.graph import INPUT
from ..core.layers import NO_PADDING, AveragePool, Conv
from ..core.network import Integers, Interval, Network
from .ends import OPSET, Outputs, describe_input, value_type
from .float_graph import UNROUNDED_SCORES, FloatGraph, Rescale
from .writer import WEIGHT_ZERO_POINT

_WIDE_OPSET = 21
"""The first in which QuantizeLinear gives 16 bits."""
_SIGNED_ZERO_POINT = 128


def to_qdq(network: Network, outputs: Outputs) -> onnx.ModelProto:
    builder = _Qdq(network)
    builder.add_layers(builder.marked(builder.encoded(np.float32), network.ranges[INPUT]))
    return builder.model(
        input_type=value_type(network) if isinstance(network.encoding, Numbers) else np.float32,
        score_type=np.float32,
        metadata={**outputs, **UNROUNDED_SCORES, "input": describe_input(network)},
        more_outputs=builder.decoded(outputs),
        opset=_WIDE_OPSET if network.encoding.bits > NARROW_BITS else OPSET,
    )


class _Qdq(FloatGraph):
    def quantised(self, tensor: str, values: Interval) -> str:
        if values.bits < NARROW_BITS:
            tensor = self.node("Clip", tensor, self.real("low", values.low), self.real("high", values.high))
        return self.marked(tensor, values)

    def marked(self, tensor: str, values: Interval) -> str:
        """A runtime uses an integer kernel only for an operator that has such a pair on each side."""
        dtype = np.uint16 if values.bits > NARROW_BITS else np.uint8
        scale = self.real("scale", 1)
        zero_point = self.constant("zero_point", _SIGNED_ZERO_POINT if values.signed else 0, dtype)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", tensor, scale, zero_point), scale, zero_point)

    def weights(self, whole: NDArray[np.int8], rescale: Rescale, bits: int) -> str:
        stored = self.constant("weights", whole.astype(np.int64) + WEIGHT_ZERO_POINT, np.uint8)
        zero_point = self.constant("weight_zero_point", np.full(len(whole), WEIGHT_ZERO_POINT), np.uint8)
        return self.node("DequantizeLinear", stored, self.real("weight_scale", rescale), zero_point, axis=0)

    def bias(self, whole: Integers, rescale: Rescale) -> str:
        stored = self.constant("bias", whole, np.int32)
        return self.node("DequantizeLinear", stored, self.real("bias_scale", rescale), axis=0)

    def padded_convolution(self, layer: Conv | AveragePool, source: str, pad: Integers) -> str:
        padded = self.padded_with(source, self.graph.window(layer).padding, pad, np.float32)
        bias = self.network.parameters[layer.name].bias
        return self.convolution(layer, self.marked(padded, self.network.operands(layer)), NO_PADDING, bias)
