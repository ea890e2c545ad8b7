"""Widths as the thesis writes them: C8F4 for convolutions and dense layers, W8B4 for weights and biases."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import NamedTuple, assert_never

from ..core.errors import BadInput
from ..core.graph import INPUT, Graph
from ..core.layers import Conv, Dense, Weighted
from ..core.network import Network

MAX_BITS = 8
"""The widest weights and activations. Only the input can have more."""


class LayerWidths(NamedTuple):
    name: str
    weights: int
    operands: int
    """The bits of the activations that the layer reads."""


@dataclass(frozen=True)
class Widths:
    conv: int = 8
    dense: int = 4
    bias: int | None = None
    """None keeps every bit."""
    activations: int = MAX_BITS
    layers: tuple[LayerWidths, ...] = ()
    """The layers that differ from the rest."""
    biases_as_weights: bool = False
    """The thesis's reading of CxFy: each layer's biases have the width of its weights."""
    is_default: bool = field(default=False, compare=False)
    """Whether nobody chose these widths, so that nobody has accepted what they lose."""

    @classmethod
    def parse(cls, text: str | None) -> Widths:
        """Reads `C8F4`, `W4B2`, `C4F4A6` or `C4F4,conv1=8,conv2=3A5`. No text gives the default."""
        if not text:
            return C8F4
        first, *entries = (part.strip() for part in text.lower().split(","))
        match = re.fullmatch(r"(?:c([1-8])f([1-8])|w([1-8])b([1-8]))(?:a([2-8]))?", first)
        exceptions = [re.fullmatch(r"(\w+) *= *([1-8])(?:a([2-8]))?", entry) for entry in entries]
        if not match or not all(exceptions):
            raise BadInput(
                f"cannot use --bits {text!r}; write CxFy or WxBy with 1 to 8 bits, such as C8F4. "
                "A2 to A8 after it narrows the activations, and ,LAYER=4 sets one layer"
            )
        conv, dense, weights, bias, activations = (int(group or 0) for group in match.groups())
        activations = activations or MAX_BITS
        layers = tuple(LayerWidths(each[1], int(each[2]), int(each[3] or activations)) for each in exceptions if each)
        return cls(conv or weights, dense or weights, bias or None, activations, layers)

    @classmethod
    def of_network(cls, network: Network) -> Widths:
        """The widths that would make this network again."""
        layers = list(network.graph.weighted())
        entries = [
            LayerWidths(
                each.name, network.parameters[each.name].weight_bits, min(MAX_BITS, network.operands(each).bits)
            )
            for each in layers
        ]
        bias_widths = {network.parameters[each.name].bias_bits for each in layers}
        widths = cls.of_layers(network.graph, entries, bias_widths.pop() if len(bias_widths) == 1 else None)
        return C8F4 if widths == C8F4 else widths

    @classmethod
    def of_layers(cls, graph: Graph, entries: Sequence[LayerWidths], bias: int | None = None) -> Widths:
        """The commonest widths become the rule, which keeps the text short. Each layer with weights has an entry."""
        pairs = list(zip(graph.weighted(), entries, strict=True))
        inner = [entry for layer, entry in pairs if layer.inputs != (INPUT,)]

        def commonest(kind: type[Weighted], otherwise: int) -> int:
            # WxBy has one width for both kinds of layer.
            return mode([entry.weights for layer, entry in pairs if bias or isinstance(layer, kind)] or [otherwise])

        activations = mode([entry.operands for entry in inner] or [MAX_BITS])
        rule = cls(commonest(Conv, C8F4.conv), commonest(Dense, C8F4.dense), bias, activations)
        # No width narrows the input, so its readers need no exception for it.
        pairs = [(layer, each if each in inner else each._replace(operands=activations)) for layer, each in pairs]
        return replace(rule, layers=tuple(entry for layer, entry in pairs if entry != rule._of_layer(layer)))

    def __str__(self) -> str:
        def suffix(bits: int, usual: int) -> str:
            return "" if bits == usual else f"A{bits}"

        first = f"W{self.conv}B{self.bias}" if self.bias else f"C{self.conv}F{self.dense}"
        entries = [f"{name}={weights}{suffix(operands, self.activations)}" for name, weights, operands in self.layers]
        return ",".join([first + suffix(self.activations, MAX_BITS), *entries])

    def require_layers(self, graph: Graph) -> None:
        names = [layer.name for layer in graph.weighted()]
        if strangers := [entry.name for entry in self.layers if entry.name not in names]:
            raise BadInput(f"--bits names the layer {strangers[0]!r}; the layers with weights are {', '.join(names)}")

    def of(self, layer: Weighted) -> int:
        """The bits of the layer's weights."""
        return self._of_layer(layer).weights

    def of_bias(self, layer: Weighted) -> int | None:
        return self.of(layer) if self.biases_as_weights else self.bias

    def read_by(self, layer: Weighted) -> int:
        """The bits of the activations that the layer reads."""
        return self._of_layer(layer).operands

    def _of_layer(self, layer: Weighted) -> LayerWidths:
        match layer:
            case Conv():
                usual = LayerWidths(layer.name, self.conv, self.activations)
            case Dense():
                usual = LayerWidths(layer.name, self.dense, self.activations)
            case _:
                assert_never(layer)
        return {entry.name: entry for entry in self.layers}.get(layer.name, usual)


C8F4 = Widths(is_default=True)
WIDEST = Widths(MAX_BITS, MAX_BITS)
