"""The ways to multiply a weight and an activation in logic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ...core.mac import Mac
from ...core.network import Integers, Interval
from .logic import delay, shape_of, wire
from .sums import Term


@dataclass(frozen=True)
class Multiplier(ABC):
    """Makes one product, or two. What it precomputes of an operand is shared along a row or column of the array."""

    activations: Interval
    weights: Interval

    def encode_activation(self, m: Module, activation: Value) -> Any:
        return activation

    @abstractmethod
    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any: ...

    @abstractmethod
    def terms(self, m: Module, activations: Sequence[Any], code: Any) -> list[list[Term]]:
        """For each product, terms that add up to it, less its `shortfall`."""

    def shortfall(self, weights: Integers) -> Integers:
        """Inverting bits negates a number but for 1. What that leaves out depends on the weight alone,
        so it is added to the bias instead of in hardware."""
        return np.zeros_like(weights)


@dataclass(frozen=True)
class Radix4(Multiplier):
    """Writes the weight with the digits -1, 0, 1 and 2, so that each bit of a partial product is one LUT."""

    less_offset: bool = False
    """Multiplies by the weight less `offset`, whose digits are the weight's own bits, and leaves the rest to the array.
    The top digit then has four values, not five, and needs half the LUTs."""

    @cached_property
    def digits(self) -> list[Interval]:
        """The values of each digit, lowest first; the top one takes what remains, from -2 to 2."""
        digits, top, carry = [], self.weights, not self.less_offset
        while top.low < -2 or top.high > 2:
            digits.append(Interval(-1, 2))
            top = Interval((top.low + carry) >> 2, (top.high + carry) >> 2)
        return [*digits, top]

    @property
    def offset(self) -> int:
        """Adding this makes each pair of bits its digit plus one."""
        return sum(4**place for place in range(len(self.digits) - 1))

    @property
    def code_range(self) -> Interval:
        return Interval(self.weights.low + self.offset, self.weights.high + self.offset)

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Value:
        return weights[0] if self.less_offset else wire(m, weights[0] + self.offset, shape_of(self.code_range))

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        terms = []
        for place, digits in enumerate(self.digits):
            is_top = place == len(self.digits) - 1
            field = code.shift_right(2 * place) if is_top else code[2 * place : 2 * place + 2]
            choices = range(digits.low, digits.high + 1)
            ends = [digit * end - (digit < 0) for digit in choices for end in self.activations]
            bounds = Interval(min(ends), max(ends))
            partial = Signal(shape_of(bounds), name="partial")
            operand = wire(m, activations[0], partial.shape())
            with m.Switch(field):
                for digit in filter(None, choices):
                    with m.Case(digit if is_top else digit + 1):
                        multiple = operand.shift_left(abs(digit) - 1)
                        m.d.comb += partial.eq(~multiple if digit < 0 else multiple)
            terms.append(Term(partial, bounds, 2 * place))
        return [terms]

    def shortfall(self, weights: Integers) -> Integers:
        code, top = weights + self.offset * (not self.less_offset), len(self.digits) - 1
        lower = sum((code >> 2 * place & 3 == 0) * 4**place for place in range(top))
        return lower + (code >> 2 * top < 0) * 4**top


@dataclass(frozen=True)
class Logarithmic(Multiplier):
    """Each ILM stage adds `a * lead(w) + lead(a) * rest(w)`, two shifts, and hands both rests to the next."""

    mac: Mac

    def encode_activation(self, m: Module, activation: Value) -> Any:
        return self._decompose(m, activation, self.activations)

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        return self._decompose(m, weights[0], self.weights)

    def terms(self, m: Module, activations: Sequence[Any], code: Any) -> list[list[Term]]:
        (activation,), terms = activations, []
        for stage in range(self.stages):
            bounds = _shifted(_rests(self.activations, stage), self.weights, stage)
            shifted = Mux(code[f"any{stage}"], activation[f"rest{stage}"] << code[f"lead{stage}"], 0)
            bounds = Interval(min(bounds.low, ~bounds.high), max(bounds.high, ~bounds.low))
            shifted = wire(m, shifted, shape_of(bounds))
            terms.append(Term(delay(m, Mux(code.negative, ~shifted, shifted)), bounds, time=1))

            rests = _rests(self.weights, stage + 1)
            if rests != (0, 0):
                rest, bounds = code[f"rest{stage + 1}"], _shifted(rests, self.activations, stage)
                rest = Mux(activation.negative, -rest, rest) if self.activations.signed else rest
                shifted = Mux(activation[f"any{stage}"], rest << activation[f"lead{stage}"], 0)
                terms.append(Term(delay(m, wire(m, shifted, shape_of(bounds))), bounds, time=1))
        return [terms]

    def shortfall(self, weights: Integers) -> Integers:
        return (weights < 0) * self.stages

    @property
    def stages(self) -> int:
        """Stages past the last one that either operand can have would add nothing."""
        return min(self.mac.stages, _most_ones(self.activations), _most_ones(self.weights))

    def _decompose(self, m: Module, value: Value, values: Interval) -> Any:
        fields: dict[str, Any] = {"negative": 1}
        for stage in range(self.stages + 1):
            rests = _rests(values, stage)
            fields[f"rest{stage}"] = shape_of(rests)
            fields |= {f"any{stage}": 1, f"lead{stage}": shape_of(Interval(0, _top_bit(rests)))}
        code: Any = Signal(data.StructLayout(fields), name="decomposed")
        m.d.comb += code.negative.eq(value[-1] & values.signed)
        magnitude = abs(value) if values.signed else value
        for stage in range(self.stages + 1):
            m.d.comb += code[f"rest{stage}"].eq(Mux(code.negative, -magnitude, magnitude))
            m.d.comb += code[f"any{stage}"].eq(magnitude.any())
            for bit in range(len(magnitude)):
                with m.If(magnitude[bit]):
                    m.d.comb += code[f"lead{stage}"].eq(bit)
            below_lead = Cat(*(magnitude[bit + 1 :].any() for bit in range(len(magnitude) - 1)), Const(0))
            magnitude = wire(m, magnitude & below_lead)
        return code


def _rests(values: Interval, stages: int) -> Interval:
    if not stages:
        return values
    rests = Mac(stages).residue(np.arange(values.low, values.high + 1))
    return Interval(int(rests.min()), int(rests.max()))


def _top_bit(values: Interval) -> int:
    return max(-values.low, values.high, 1).bit_length() - 1


def _most_ones(values: Interval) -> int:
    return values.high.bit_length()


def _shifted(rests: Interval, other: Interval, stage: int) -> Interval:
    """The range of a rest times the other operand's leading one."""
    largest = max(-rests.low, rests.high) << _top_bit(_rests(other, stage))
    return Interval(-largest if rests.signed else 0, largest)
