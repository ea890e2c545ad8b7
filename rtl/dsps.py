"""Each chip's DSP block as a multiplier, with its own registers switched on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Signal, Value, signed

from ..core.network import Interval
from ..targets.boards import Family
from .logic import delay, shape_of, wire
from .multipliers import Multiplier
from .sums import Term

_PACKED_GAP = 12  # the bits that an 8-bit activation times a 4-bit weight needs
DSP_LATENCY = 4
"""The most cycles that any of these takes."""


@dataclass(frozen=True)
class Dsp(Multiplier):
    """A plain product between registers, for chips whose tools move the registers into the block."""

    primitive: ClassVar[str | None] = None
    """The vendor cell that this instantiates. `templates/` has its simulation model."""

    def groups(self, outputs: int, inputs: int, depthwise: bool) -> list[tuple[tuple[int, int], ...]]:
        """Which of a cell's products, as (output, input), can share a block."""
        return [((output, source),) for source in range(inputs) for output in range(outputs)]

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        return weights[0]

    def terms(self, m: Module, activations: Sequence[Value], code: Any) -> list[list[Term]]:
        return [self._product(m, delay(m, delay(m, activations[0]) * delay(m, code)), time=2)]

    def _product(self, m: Module, value: Value, time: int) -> list[Term]:
        """DSPs lie far from the logic, so a register of its own follows the trip back."""
        ends = [activation * weight for activation in self.activations for weight in self.weights]
        bounds = Interval(min(ends), max(ends))
        return [Term(delay(m, wire(m, value, shape_of(bounds))), bounds, time=time + 1)]


@dataclass(frozen=True)
class Ecp5Dsp(Dsp):
    """18 by 18 bits: room for two weights of up to 4 bits against one activation."""

    primitive = "MULT18X18D"

    def groups(self, outputs: int, inputs: int, depthwise: bool) -> list[tuple[tuple[int, int], ...]]:
        if self.weights.bits > 4 or depthwise:
            return super().groups(outputs, inputs, depthwise)
        sets = [range(outputs)[first : first + 2] for first in range(0, outputs, 2)]
        return [tuple((output, source) for output in members) for members in sets for source in range(inputs)]

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        if len(weights) == 1:
            return weights[0]
        low, high = weights
        return Cat(wire(m, low, _PACKED_GAP), high - low[-1]).as_signed()

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        a, b, product = wire(m, activations[0], signed(18)), wire(m, code, signed(18)), Signal(36, name="product")
        ports: dict[str, Any] = {f"o_P{bit}": product[bit] for bit in range(36)}
        ports |= {f"i_{name}{bit}": operand[bit] for name, operand in (("A", a), ("B", b)) for bit in range(18)}
        ports |= {f"p_REG_{register}_CLK": "CLK0" for register in ("INPUTA", "INPUTB", "OUTPUT")}
        ports["p_CLK0_DIV"] = "ENABLED"  # the registers take both edges of the halved clock: one for each cycle
        ports |= {f"i_{name}": Const(1) for name in ("CE0", "SIGNEDA", "SIGNEDB")}
        ports |= {f"i_{name}": Const(0) for name in ("RST0", "SOURCEA", "SOURCEB")}
        m.submodules += Instance("MULT18X18D", i_CLK0=ClockSignal(), **ports)
        if len(activations) == 1:
            return [self._product(m, product, time=2)]
        packed = delay(m, product[: 2 * _PACKED_GAP])
        low, high = packed[:_PACKED_GAP].as_signed(), packed[_PACKED_GAP:].as_signed()
        # A negative low product has borrowed one from the high one.
        return [self._product(m, low, time=3), self._product(m, high + low[-1], time=3)]


@dataclass(frozen=True)
class Ice40Dsp(Dsp):
    """Two independent multipliers of 8 by 8 bits."""

    primitive = "SB_MAC16"

    def groups(self, outputs: int, inputs: int, depthwise: bool) -> list[tuple[tuple[int, int], ...]]:
        products = [product for (product,) in super().groups(outputs, inputs, depthwise)]
        return [tuple(products[first : first + 2]) for first in range(0, len(products), 2)]

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        return Cat(wire(m, weight, 8) for weight in weights)

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        products = Signal(32, name="products")
        settings: dict[str, Any] = {"p_A_SIGNED": Const(self.activations.signed, 1)}
        for name in ("MODE_8x8", "B_SIGNED", "A_REG", "B_REG", "TOP_8x8_MULT_REG", "BOT_8x8_MULT_REG"):
            settings[f"p_{name}"] = Const(1)
        settings |= {f"p_{half}OUTPUT_SELECT": Const(2, 2) for half in ("TOP", "BOT")}
        settings |= {f"i_{name}": Const(0) for name in ("AHOLD", "BHOLD", "IRSTTOP", "IRSTBOT")}
        a, b = wire(m, Cat(wire(m, activation, 8) for activation in activations), 16), wire(m, code, 16)
        m.submodules += Instance("SB_MAC16", i_CLK=ClockSignal(), i_CE=Const(1), i_A=a, i_B=b, o_O=products, **settings)
        return [self._product(m, products.word_select(half, 16), time=2) for half in range(len(activations))]


def dsp_kind(family: Family) -> type[Dsp]:
    return {"ecp5": Ecp5Dsp, "ice40": Ice40Dsp}.get(family.name, Dsp)
