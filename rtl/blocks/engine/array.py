"""The engine's MAC array. Its multipliers and adder trees are the pipeline's; its operands are broadcast."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, NamedTuple

from amaranth.hdl import Module, Mux, Signal, Value

from ....targets.cells import Pairing
from ...plan.engine import EnginePlan
from ...plan.multipliers import DspMultiplier, Multiplier, Product, Radix4
from ..logic import delay, pick, shape_of, wire
from ..multipliers import Radix4Circuit, circuit_of
from ..sums import Term, add_up
from .operands import Activations


class Sums(NamedTuple):
    values: list[Value]
    """Each PE's result for a pixel."""
    latency: int
    """The cycles from the operands of the pixel's last step."""


def sums(
    m: Module, plan: EnginePlan, activations: Activations, weights: list[list[Value]], step: Any, header: Any
) -> Sums:
    """`step` is the operation whose operands these are."""
    array = plan.program.schedule.array
    by_bank = [_dot_products(m, bank, activations, weights) for bank in array.banks.values()]
    latency = max(term.latency for terms in by_bank for term in terms)
    addends = []
    for terms in zip(*by_bank, strict=True):
        chosen = pick([delay(m, term.value, latency - term.latency) for term in terms], header.bank)
        addends.append(delay(m, chosen, len(terms) > 1))
    latency += len(by_bank) > 1
    assert latency <= array.latency, "the planner's pauses allow for the array's latency"

    step = delay(m, step, latency)
    starts_run = Signal(init=1)
    with m.If(step.steps):
        m.d.sync += starts_run.eq(step.ends_run)
    totals: list[Value] = []
    for addend in addends:
        total = Signal(shape_of(plan.program.accumulator), reset_less=True, name="accumulator")
        with m.If(step.steps):
            m.d.sync += total.eq(Mux(starts_run, addend, total + addend))
        totals.append(total)
    if not array.keeps_largest:
        return Sums(totals, latency + 1)

    starts_pixel = Signal(init=1)
    with m.If(step.ends_run):
        m.d.sync += starts_pixel.eq(step.ends_pixel)
    ends_run = delay(m, step.ends_run, 2)
    is_first = delay(m, step.ends_run & starts_pixel, 2)
    return Sums([_largest(m, total, ends_run, is_first) for total in totals], latency + 3)


def _largest(m: Module, total: Value, ends_run: Value, is_first: Value) -> Value:
    """The max-pool, two cycles later; the flags come one cycle later. Runs must end at least two cycles apart.

    A comparison and its consequence are too slow for one cycle, so the largest sum grows by the difference afterwards.
    Both are kept inverted, which makes each subtraction an addition.
    """
    inverted = Signal(total.shape(), reset_less=True, name="largest")
    difference = delay(m, ~(total + inverted))
    with m.If(is_first | (ends_run & difference[-1])):
        m.d.sync += inverted.eq(inverted + difference)
    return ~inverted


def _dot_products(
    m: Module, bank: Sequence[Multiplier], activations: Activations, weights: list[list[Value]]
) -> list[Term]:
    """For each PE, the sum of its products in one bank of multipliers."""
    pes = range(len(activations.first))
    encoded: dict[tuple[int, type], Any] = {}

    def activation(product: Product) -> Any:
        """Each distinct activation is encoded once."""
        lane = bank[product.simd]
        value = activations.shared[product.simd - 1] if product.simd else activations.first[product.pe]
        key = id(value), type(lane)
        if key not in encoded:
            encoded[key] = circuit_of(lane).encode_activation(m, wire(m, value, shape_of(lane.activations)))
        return encoded[key]

    parts: list[list[Term]] = [[] for _ in pes]
    for multiplier in dict.fromkeys(bank):
        circuit = circuit_of(multiplier)
        products = [Product(pe, index) for pe in pes for index, lane in enumerate(bank) if lane == multiplier]
        pairs = isinstance(multiplier, DspMultiplier) and multiplier.pairing is Pairing.ANY
        terms: list[list[Term]] = [[] for _ in pes]
        for group in batched(products, 2 if pairs else 1, strict=False):
            stored = [wire(m, weights[simd][pe], shape_of(multiplier.stored_range)) for pe, simd in group]
            made = circuit.terms(m, list(map(activation, group)), circuit.encode_weights(m, stored))
            for product, own in zip(group, made, strict=True):
                terms[product.pe] += own
        for pe in pes:
            parts[pe].append(add_up(m, terms[pe]))

    last = bank[-1]
    if not isinstance(last, Radix4) or not last.less_offset:
        return [add_up(m, each) for each in parts]
    lanes = [activation(Product(0, index)) for index, lane in enumerate(bank) if lane == last]
    offset = Radix4Circuit(last).offset_term(m, lanes)
    return [_with_offset(m, each, offset) for each in parts]


def _with_offset(m: Module, parts: list[Term], offset: Term) -> Term:
    """The offset is added where no PE's own term has to wait for it, since only its registers are shared."""
    earliest, *later = sorted(parts, key=lambda term: term.latency)
    if earliest.latency < later[0].latency:
        return add_up(m, [add_up(m, [earliest, offset]), *later])
    return add_up(m, [add_up(m, parts), offset])
