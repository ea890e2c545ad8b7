"""A chip's DSP block as a multiplier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Module, Value

from ...core.network import Interval
from ...targets import cells
from .logic import delay, shape_of, wire
from .multipliers import Multiplier
from .sums import Term

DSP_LATENCY = cells.MAX_DSP_LATENCY + 1


@dataclass(frozen=True)
class Dsp(Multiplier):
    block: cells.Dsp

    def groups(self, outputs: int, inputs: int, depthwise: bool) -> list[tuple[tuple[int, int], ...]]:
        """Which of a cell's products, as (output, input), can share a block."""
        products = [(output, source) for source in range(inputs) for output in range(outputs)]
        pairing = self.block.pairing(self.activations, self.weights)
        if pairing is cells.Pairing.ANY:
            return [tuple(products[first : first + 2]) for first in range(0, len(products), 2)]
        if pairing is cells.Pairing.NONE or depthwise:
            return [(product,) for product in products]
        sets = [range(outputs)[first : first + 2] for first in range(0, outputs, 2)]
        return [tuple((output, source) for output in members) for members in sets for source in range(inputs)]

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        return self.block.encode_weights(weights)

    def terms(self, m: Module, activations: Sequence[Value], code: Any) -> list[list[Term]]:
        ends = [activation * weight for activation in self.activations for weight in self.weights]
        bounds = Interval(min(ends), max(ends))
        values, latency = self.block.multiply(m, activations, code)
        return [[Term(delay(m, wire(m, value, shape_of(bounds))), bounds, time=latency + 1)] for value in values]
