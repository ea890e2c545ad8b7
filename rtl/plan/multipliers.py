"""The kinds of multiplier, and what the planner must know of each. `blocks/multipliers.py` has their circuits."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, assert_never

import numpy as np

from ...core.mac import MITCHELL, Mac, mitchell_log
from ...core.network import Integers, Interval
from ...targets.cells import MAX_DSP_LATENCY, Dsp, Pairing, product_range

MAX_PRODUCT_LATENCY = MAX_DSP_LATENCY + 1
"""The slowest multiplier is a DSP, with a register of ours behind it."""
_OFFSET_WEIGHT_BITS = (4, 6, 8)  # Only at these widths does the top radix-4 digit have a fifth value to save.


class Product(NamedTuple):
    """One of a pixel lane's multiplications, by its place in the array."""

    pe: int
    simd: int


@dataclass(frozen=True)
class _Multiplier:
    activations: Interval
    weights: Interval

    def shortfall(self, weights: Integers) -> Integers:
        """How much the circuit's result lacks of the true product, for each of these weights.

        The circuits negate by inverting bits, and leave out the `+ 1`. What is missing depends on the weight alone,
        so the requantiser's constant makes up for it at no cost.
        """
        return np.zeros_like(weights)

    @cached_property
    def most_shortfall(self) -> int:
        return int(self.shortfall(np.arange(self.weights.low, self.weights.high + 1)).max())

    @property
    def stored_range(self) -> Interval:
        return self.weights

    def stored(self, weights: Integers) -> Integers:
        """What the ROM holds for each of these weights."""
        return weights


@dataclass(frozen=True)
class Radix4(_Multiplier):
    """Writes the weight with the digits -1, 0, 1 and 2, so that each bit of a partial product is one LUT."""

    less_offset: bool = False
    """Multiplies by the weight less `offset`, whose digits are the weight's own bits, and leaves the rest to the array.
    The top digit then has four values, not five, and needs half the LUTs."""

    @property
    def can_offset(self) -> bool:
        return self.weights.bits in _OFFSET_WEIGHT_BITS

    @cached_property
    def digits(self) -> list[Interval]:
        """The values of each digit, lowest first. The top one takes what remains, from -2 to 2."""
        digits = []
        top = self.weights
        carry = 0 if self.less_offset else 1
        while top.low < -2 or top.high > 2:
            digits.append(Interval(-1, 2))
            top = Interval((top.low + carry) >> 2, (top.high + carry) >> 2)
        return [*digits, top]

    @property
    def offset(self) -> int:
        """Adding this to a weight gives its code, in which each lower pair of bits is its digit plus one."""
        return sum(4**place for place in range(len(self.digits) - 1))

    @property
    def code_range(self) -> Interval:
        return Interval(self.weights.low + self.offset, self.weights.high + self.offset)

    def shortfall(self, weights: Integers) -> Integers:
        """Each negative digit falls short by its place's value."""
        code = weights if self.less_offset else weights + self.offset
        top = len(self.digits) - 1
        lower = sum(((code >> 2 * place) % 4 == 0) * 4**place for place in range(top))
        return lower + ((code >> 2 * top) < 0) * 4**top


@dataclass(frozen=True)
class Logarithmic(_Multiplier):
    """The iterative logarithmic multiplier. `lead` is an operand's leading one, and `rest` is what lies below it.

    Each stage adds `a * lead(w) + lead(a) * rest(w)`, which takes two shifts, and hands both rests to the next.
    """

    mac: Mac

    @property
    def stages(self) -> int:
        """Stages past the last set bit that either operand can have would add nothing."""
        return min(self.mac.stages, self.activations.high.bit_length(), self.weights.high.bit_length())

    def shortfall(self, weights: Integers) -> Integers:
        return (weights < 0) * self.stages


@dataclass(frozen=True)
class Mitchell(_Multiplier):
    """Adds two logarithms and shifts. The ROM holds the weights' logarithms, and all PEs share an activation's."""

    @cached_property
    def products(self) -> Interval:
        largest = int(abs(MITCHELL.product(np.c_[list(self.activations)], list(self.weights))).max())
        return Interval(~largest, largest)

    @property
    def stored_range(self) -> Interval:
        return logarithm_range(self.weights)

    def stored(self, weights: Integers) -> Integers:
        return logarithm_codes(weights)

    def shortfall(self, weights: Integers) -> Integers:
        """With signed activations the weight does not tell a product's sign, so the circuit adds the 1 itself."""
        return (weights < 0) * int(not self.activations.signed)


def logarithm_codes(values: Integers) -> Integers:
    """Bit 0 is set unless the value is zero, bit 1 if it is negative, and the logarithm lies above them."""
    return (values != 0) + 2 * (values < 0) + 4 * mitchell_log(values)


def logarithm_range(values: Interval) -> Interval:
    return Interval(0, 4 * max(1, int(mitchell_log(list(values)).max())) + 3)


@dataclass(frozen=True)
class DspMultiplier(_Multiplier):
    """One of the chip's DSPs, which makes one product or two."""

    dsp: Dsp
    is_far: bool = True
    """Whether it may lie so far from its adders that a register of ours must follow the trip back."""

    @property
    def pairing(self) -> Pairing:
        return self.dsp.pairing(self.activations, self.weights)

    @property
    def products(self) -> Interval:
        return product_range(self.activations, self.weights)

    @property
    def packs_pairs(self) -> bool:
        return self.pairing is Pairing.SAME_ACTIVATION

    @property
    def packed_addends(self) -> int:
        """How many packed pairs can be added as they are, before the low products' sum would reach the high ones."""
        room = Interval.of_width(self.dsp.pair_gap(self.weights), signed=True)
        most = min(room.low // self.products.low, room.high // self.products.high)
        return 1 << most.bit_length() - 1

    def groups(self, pes: range, simd: int, depthwise: bool) -> list[tuple[Product, ...]]:
        """Deals the products of these PEs out to DSPs."""
        products = [Product(pe, lane) for lane in range(simd) for pe in pes]
        match pairing := self.pairing:
            case Pairing.ANY:
                return [tuple(products[first : first + 2]) for first in range(0, len(products), 2)]
            case Pairing.SAME_ACTIVATION if not depthwise:
                pairs = [pes[first : first + 2] for first in range(0, len(pes), 2)]
                return [tuple(Product(pe, lane) for pe in pair) for pair in pairs for lane in range(simd)]
            case Pairing.SAME_ACTIVATION | Pairing.NONE:
                return [(product,) for product in products]
            case _:
                assert_never(pairing)


LogicMultiplier = Radix4 | Logarithmic | Mitchell
Multiplier = LogicMultiplier | DspMultiplier


def logic_multiplier(mac: Mac, activations: Interval, weights: Interval) -> LogicMultiplier:
    if mac.is_mitchell:
        return Mitchell(activations, weights)
    if mac.stages:
        return Logarithmic(activations, weights, mac)
    return Radix4(activations, weights)
