"""Pipelined adder trees whose widths follow from the ranges of their terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from amaranth.hdl import Cat, Module, Value

from ...core.network import Interval
from .logic import delay, shape_of, wire


@dataclass(frozen=True)
class Term:
    """`value << shift`, valid `time` cycles after the operands were."""

    value: Value
    bounds: Interval
    shift: int = 0
    time: int = 0


def add_up(m: Module, terms: Sequence[Term]) -> Term:
    """One adder between registers: synthesis turns longer chains into logic twice the size."""
    waiting = list(terms)
    while len(waiting) > 1:
        now = min(term.time for term in waiting)
        # Terms of equal weight make the narrowest adders.
        due = sorted((term for term in waiting if term.time == now), key=lambda term: term.shift)
        waiting = [term for term in waiting if term.time != now]
        if len(due) % 2:
            odd = due.pop()
            waiting.append(replace(odd, value=delay(m, odd.value), time=now + 1))
        waiting += [_add(m, low, high) for low, high in zip(due[::2], due[1::2], strict=True)]
    return waiting[0]


def _add(m: Module, low: Term, high: Term) -> Term:
    gap = high.shift - low.shift
    bounds = Interval(low.bounds.low + (high.bounds.low << gap), low.bounds.high + (high.bounds.high << gap))
    # The bits below the higher term need no adder.
    passed = wire(m, low.value, range(1 << gap))[:gap] if gap else Cat()
    total = Cat(passed, wire(m, low.value.shift_right(gap) + high.value, bounds.bits + 1))
    return Term(delay(m, wire(m, total, shape_of(bounds))), bounds, low.shift, low.time + 1)
