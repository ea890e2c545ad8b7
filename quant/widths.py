"""Widths as the thesis writes them: C8F4 for convolutions and dense layers, W8B4 for weights and biases."""

import re
from dataclasses import dataclass

from ..core.errors import BadInput
from ..core.graph import Graph
from ..core.layers import Conv, Weighted
from ..core.network import Network


@dataclass(frozen=True)
class Widths:
    conv: int = 8
    dense: int = 4
    bias: int | None = None
    """None keeps every bit."""
    activations: int = 8
    layers: tuple[tuple[str, int, int], ...] = ()
    """Exceptions: a layer's name, the bits of its weights, and the bits of the activations that it reads."""
    biases_as_weights: bool = False
    """The thesis's reading of CxFy: each layer's biases have the width of its weights."""

    @classmethod
    def parse(cls, text: str) -> "Widths":
        """Such as `C8F4`, `W4B2`, `C4F4A6` or `C4F4,conv1=8,conv2=3A5`."""
        first, *entries = (part.strip() for part in text.lower().split(","))
        match = re.fullmatch(r"(?:c([1-8])f([1-8])|w([1-8])b([1-8]))(?:a([2-8]))?", first)
        exceptions = [re.fullmatch(r"(\w+) *= *([1-8])(?:a([2-8]))?", entry) for entry in entries]
        if not match or not all(exceptions):
            raise BadInput(
                f"cannot use --bits {text!r}; write CxFy or WxBy with 1 to 8 bits, such as C8F4. "
                "A2 to A8 after it narrows the activations, and ,LAYER=4 sets one layer"
            )
        conv, dense, weights, bias, activations = (int(group or 0) for group in match.groups())
        layers = tuple((each[1], int(each[2]), int(each[3] or activations or 8)) for each in exceptions if each)
        return cls(conv or weights, dense or weights, bias or None, activations or 8, layers)

    @classmethod
    def of_network(cls, network: Network) -> "Widths":
        """Those that would make it again."""
        layers = [(layer, network.parameters[layer.name]) for layer in network.graph.weighted()]
        entries = tuple((layer.name, numbers.weight_bits, network.operands(layer).bits) for layer, numbers in layers)
        biases = {numbers.bias_bits for _, numbers in layers}
        changed = tuple(
            entry for entry, (layer, _) in zip(entries, layers, strict=True) if entry[1:] != (cls().of(layer), 8)
        )
        return cls(bias=biases.pop() if len(biases) == 1 else None, layers=changed)

    def __str__(self) -> str:
        def suffix(bits: int, usual: int) -> str:
            return f"A{bits}" * (bits != usual)

        first = f"W{self.conv}B{self.bias}" if self.bias else f"C{self.conv}F{self.dense}"
        entries = [f"{name}={bits}{suffix(read, self.activations)}" for name, bits, read in self.layers]
        return ",".join([first + suffix(self.activations, 8), *entries])

    def require_layers(self, graph: Graph) -> None:
        names = [layer.name for layer in graph.weighted()]
        if strangers := [name for name, _, _ in self.layers if name not in names]:
            raise BadInput(f"--bits names the layer {strangers[0]!r}; the layers with weights are {', '.join(names)}")

    def of(self, layer: Weighted) -> int:
        return self._entry(layer)[0]

    def of_bias(self, layer: Weighted) -> int | None:
        return self.of(layer) if self.biases_as_weights else self.bias

    def read_by(self, layer: Weighted) -> int:
        return self._entry(layer)[1]

    def _entry(self, layer: Weighted) -> tuple[int, int]:
        usual = self.conv if isinstance(layer, Conv) else self.dense, self.activations
        return {name: (bits, read) for name, bits, read in self.layers}.get(layer.name, usual)


C8F4 = Widths()
