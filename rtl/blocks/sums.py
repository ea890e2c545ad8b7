"""Pipelined adder trees whose widths follow from the ranges of their terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth.hdl import Cat, Module, Value

from ...core.network import Interval
from .logic import delay, shape_of, wire


@dataclass(frozen=True)
class Term:
    """The number `value << shift`, which is valid `latency` cycles after the operands were."""

    value: Value
    bounds: Interval
    """The range of `value`, before the shift."""
    shift: int = 0
    latency: int = 0

    def delayed(self, m: Module) -> Term:
        return replace(self, value=delay(m, self.value), latency=self.latency + 1)


def add_up(m: Module, terms: Sequence[Term]) -> Term:
    """There is one adder between registers, since synthesis turns longer chains into logic twice the size."""
    waiting = list(terms)
    while len(waiting) > 1:
        now = min(term.latency for term in waiting)
        # Terms of equal weight make the narrowest adders.
        due = sorted((term for term in waiting if term.latency == now), key=lambda term: term.shift)
        waiting = [term for term in waiting if term.latency != now]
        if len(due) % 2:
            waiting.append(due.pop().delayed(m))
        waiting += [_add(m, low, high) for low, high in zip(due[::2], due[1::2], strict=True)]
    return waiting[0]


def _add(m: Module, low: Term, high: Term) -> Term:
    gap = high.shift - low.shift
    bounds = Interval(low.bounds.low + (high.bounds.low << gap), low.bounds.high + (high.bounds.high << gap))
    # The bits below the higher term need no adder.
    passed = wire(m, low.value, gap) if gap else Cat()
    added = wire(m, low.value.shift_right(gap) + high.value, bounds.bits + 1)
    return Term(wire(m, Cat(passed, added), shape_of(bounds)), bounds, low.shift, low.latency).delayed(m)
