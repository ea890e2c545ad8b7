"""The circuits of the multipliers in `plan/multipliers.py`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from typing import Any, NamedTuple, assert_never

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ...core.mac import LOG_FRACTION_BITS, Mac
from ...core.network import Interval
from ..plan.multipliers import (
    DspMultiplier,
    Logarithmic,
    Mitchell,
    Multiplier,
    Radix4,
    logarithm_codes,
    logarithm_range,
)
from .logic import delay, lookup, pick, shape_of, wire
from .sums import Term, add_up

_MANTISSA_BITS = LOG_FRACTION_BITS + 1
_LOGARITHM_BITS = LOG_FRACTION_BITS + 4  # A product of two 8-bit numbers has an exponent below 16.


class Operands(NamedTuple):
    """What one multiplier takes: an encoded activation for each of its products, and one code for their weights."""

    activations: Sequence[Any]
    code: Any


class MultiplierCircuit(ABC):
    """Makes one product, or two. Operands are encoded first, so that a row or column of the array shares that work."""

    def encode_activation(self, m: Module, activation: Value) -> Any:
        return activation

    @abstractmethod
    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        """One code for the weights of all its products, in the same cycle."""

    @abstractmethod
    def terms(self, m: Module, activations: Sequence[Any], code: Any) -> list[list[Term]]:
        """For each product, terms that add up to it, less the multiplier's `shortfall`."""

    def dot_products(self, m: Module, row: Sequence[Operands]) -> list[Term]:
        """A row of these multipliers gives the sum of their first products and, if they make two, of their second."""
        by_multiplier = [self.terms(m, *operands) for operands in row]
        return [add_up(m, list(chain(*terms))) for terms in zip(*by_multiplier, strict=True)]


def circuit_of(multiplier: Multiplier) -> MultiplierCircuit:
    match multiplier:
        case Radix4():
            return Radix4Circuit(multiplier)
        case Logarithmic():
            return LogarithmicCircuit(multiplier)
        case Mitchell():
            return MitchellCircuit(multiplier)
        case DspMultiplier():
            return DspCircuit(multiplier)
        case _:
            assert_never(multiplier)


@dataclass(frozen=True)
class DspCircuit(MultiplierCircuit):
    multiplier: DspMultiplier

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Value:
        return self.multiplier.dsp.encode_weights(weights)

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        return [[term] for term in self._outputs(m, Operands(activations, code), self.multiplier.products)]

    def dot_products(self, m: Module, row: Sequence[Operands]) -> list[Term]:
        """Packed pairs stay packed through the first adders, so that few must be taken apart."""
        multiplier = self.multiplier
        if len(row[0].activations) == 1 or not multiplier.packs_pairs:
            return super().dot_products(m, row)
        pairs = []
        for batch in batched(row, multiplier.packed_addends, strict=False):
            packed_range = Interval(*(end + (end << self._gap) for end in multiplier.products))
            packed = add_up(m, [self._outputs(m, operands, packed_range)[0] for operands in batch])
            pairs.append(self._unpack(m, packed, Interval(*(len(batch) * end for end in multiplier.products))))
        return [add_up(m, terms) for terms in zip(*pairs, strict=True)]

    @property
    def _gap(self) -> int:
        return self.multiplier.dsp.pair_gap(self.multiplier.weights)

    def _outputs(self, m: Module, operands: Operands, bounds: Interval) -> list[Term]:
        values, latency = self.multiplier.dsp.multiply(m, *operands)
        terms = [Term(wire(m, value, shape_of(bounds)), bounds, latency=latency) for value in values]
        return [term.delayed(m) for term in terms] if self.multiplier.is_far else terms

    def _unpack(self, m: Module, packed: Term, bounds: Interval) -> list[Term]:
        low = packed.value[: self._gap].as_signed()
        # A negative low number has borrowed one from the high one.
        high = packed.value.shift_right(self._gap) + low[-1]
        halves = (wire(m, half, shape_of(bounds)) for half in (low, high))
        return [Term(half, bounds, latency=packed.latency).delayed(m) for half in halves]


@dataclass(frozen=True)
class Radix4Circuit(MultiplierCircuit):
    multiplier: Radix4

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Value:
        if self.multiplier.less_offset:
            return weights[0]
        return wire(m, weights[0] + self.multiplier.offset, shape_of(self.multiplier.code_range))

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        return [[self._partial(m, activations[0], code, place) for place in range(len(self.multiplier.digits))]]

    def offset_term(self, m: Module, activations: Sequence[Value]) -> Term:
        """What multipliers `less_offset` leave out of their sum: the offset times the sum of their activations."""
        total = add_up(m, [Term(value, self.multiplier.activations) for value in activations])
        return add_up(m, [replace(total, shift=2 * place) for place in range(len(self.multiplier.digits) - 1)])

    def _partial(self, m: Module, activation: Value, code: Value, place: int) -> Term:
        """The activation times one digit. For a negative digit the bits are only inverted, which gives 1 too little."""
        digits = self.multiplier.digits
        choices = range(digits[place].low, digits[place].high + 1)
        ends = [digit * end - (digit < 0) for digit in choices for end in self.multiplier.activations]
        bounds = Interval(min(ends), max(ends))
        partial = Signal(shape_of(bounds), name="partial")
        operand = wire(m, activation, partial.shape())
        is_top = place == len(digits) - 1
        with m.Switch(code.shift_right(2 * place) if is_top else code.word_select(place, 2)):
            for digit in filter(None, choices):
                with m.Case(digit if is_top else digit + 1):
                    multiple = operand.shift_left(abs(digit) - 1)
                    m.d.comb += partial.eq(~multiple if digit < 0 else multiple)
        return Term(partial, bounds, shift=2 * place)


@dataclass(frozen=True)
class MitchellCircuit(MultiplierCircuit):
    """Both operands are `logarithm_codes`. The sum of their logarithms is an exponent and a fraction.

    A barrel shifter would be larger than an exact multiplier. But the mantissa has only four bits, so each bit of the
    product can be just one of them, once they are rotated by the exponent's low bits. That takes one LUT for each.
    """

    multiplier: Mitchell

    def encode_activation(self, m: Module, activation: Value) -> Value:
        values = self.multiplier.activations
        by_bits = np.roll(np.arange(values.low, values.high + 1), values.low)
        return wire(m, lookup(logarithm_codes(by_bits).tolist(), activation), shape_of(logarithm_range(values)))

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Value:
        return weights[0]

    def terms(self, m: Module, activations: Sequence[Value], code: Value) -> list[list[Term]]:
        activation = activations[0]
        is_signed = self.multiplier.activations.signed
        logarithm = delay(m, wire(m, activation[2:] + code[2:], _LOGARITHM_BITS))
        nonzero = delay(m, activation[0] & code[0])
        negative = delay(m, activation[1] ^ code[1] if is_signed else code[1], 2)
        bounds = self.multiplier.products
        magnitude = self._antilogarithm(m, logarithm, nonzero, bounds.bits - 1)
        product = wire(m, Cat(magnitude ^ negative.replicate(len(magnitude)), negative), shape_of(bounds))
        terms = [Term(product, bounds, latency=2)]
        return [[*terms, Term(negative, Interval(0, 1), latency=2)] if is_signed else terms]

    def _antilogarithm(self, m: Module, logarithm: Value, nonzero: Value, bits: int) -> Value:
        """It comes a cycle later. The product is seen as rows of four bits, with at most one set in each column."""
        mantissa = Cat(logarithm[:LOG_FRACTION_BITS], 1) & nonzero.replicate(_MANTISSA_BITS)
        exponent = logarithm[LOG_FRACTION_BITS:]
        rotated = delay(m, pick([mantissa.rotate_left(by) for by in range(_MANTISSA_BITS)], exponent))
        # Two bits tell the row, because the fifth row's bits are those that are always 0 in the first.
        rows = [
            delay(m, wire(m, lookup([(shift + 3 - column) // 4 % 4 for shift in range(16)], exponent), 2))
            for column in range(_MANTISSA_BITS)
        ]
        places = (divmod(bit + LOG_FRACTION_BITS, _MANTISSA_BITS) for bit in range(bits))
        return Cat(rotated[column] & (rows[column] == row % 4) for row, column in places)


@dataclass(frozen=True)
class LogarithmicCircuit(MultiplierCircuit):
    """An encoded operand has its sign as `negative`, and three fields for each stage N.

    `restN` is what the earlier stages have left of it, with its sign. `anyN` says whether that is not zero,
    and `leadN` is the place of its leading one.
    """

    multiplier: Logarithmic

    def encode_activation(self, m: Module, activation: Value) -> Any:
        return self._decompose(m, activation, self.multiplier.activations)

    def encode_weights(self, m: Module, weights: Sequence[Value]) -> Any:
        return self._decompose(m, weights[0], self.multiplier.weights)

    def terms(self, m: Module, activations: Sequence[Any], code: Any) -> list[list[Term]]:
        terms = []
        for stage in range(self.multiplier.stages):
            terms.append(self._times_weights_lead(m, activations[0], code, stage))
            if _rests(self.multiplier.weights, stage + 1) != (0, 0):
                terms.append(self._times_activations_lead(m, activations[0], code, stage))
        return [terms]

    def _times_weights_lead(self, m: Module, activation: Any, weight: Any, stage: int) -> Term:
        """`a * lead(w)`. For a negative weight the bits are only inverted, which gives 1 too little."""
        low, high = _shifted(_rests(self.multiplier.activations, stage), self.multiplier.weights, stage)
        bounds = Interval(min(low, ~high), max(high, ~low))
        shifted = Mux(weight[f"any{stage}"], activation[f"rest{stage}"] << weight[f"lead{stage}"], 0)
        shifted = wire(m, shifted, shape_of(bounds))
        return Term(Mux(weight.negative, ~shifted, shifted), bounds).delayed(m)

    def _times_activations_lead(self, m: Module, activation: Any, weight: Any, stage: int) -> Term:
        """`lead(a) * rest(w)`."""
        bounds = _shifted(_rests(self.multiplier.weights, stage + 1), self.multiplier.activations, stage)
        rest = weight[f"rest{stage + 1}"]
        if self.multiplier.activations.signed:
            rest = Mux(activation.negative, -rest, rest)
        shifted = Mux(activation[f"any{stage}"], rest << activation[f"lead{stage}"], 0)
        return Term(wire(m, shifted, shape_of(bounds)), bounds).delayed(m)

    def _decompose(self, m: Module, value: Value, values: Interval) -> Any:
        stages = range(self.multiplier.stages + 1)
        fields: dict[str, Any] = {"negative": 1}
        for stage in stages:
            rests = _rests(values, stage)
            fields[f"rest{stage}"] = shape_of(rests)
            fields[f"any{stage}"] = 1
            fields[f"lead{stage}"] = shape_of(Interval(0, _top_bit(rests)))
        code: Any = Signal(data.StructLayout(fields), name="decomposed")
        m.d.comb += code.negative.eq(value[-1] & values.signed)
        magnitude = abs(value) if values.signed else value
        for stage in stages:
            m.d.comb += code[f"rest{stage}"].eq(Mux(code.negative, -magnitude, magnitude))
            m.d.comb += code[f"any{stage}"].eq(magnitude.any())
            # The last assignment wins, and that is the highest set bit's.
            for bit in range(len(magnitude)):
                with m.If(magnitude[bit]):
                    m.d.comb += code[f"lead{stage}"].eq(bit)
            below_lead = Cat(*(magnitude[bit + 1 :].any() for bit in range(len(magnitude) - 1)), Const(0))
            magnitude = wire(m, magnitude & below_lead)
        return code


def _rests(values: Interval, stages: int) -> Interval:
    """The range of what this many stages leave of these values."""
    if not stages:
        return values
    rests = Mac(stages).residue(np.arange(values.low, values.high + 1))
    return Interval(int(rests.min()), int(rests.max()))


def _top_bit(values: Interval) -> int:
    return max(-values.low, values.high, 1).bit_length() - 1


def _shifted(rests: Interval, other: Interval, stage: int) -> Interval:
    """The range of a rest times the other operand's leading one."""
    largest = max(-rests.low, rests.high) << _top_bit(_rests(other, stage))
    return Interval(-largest if rests.signed else 0, largest)
