"""The Pareto front of a metric against multiplications, and its three reference points."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..core.tasks import Metric

_DIGITS_OF_A_LOSS = 7  # so that rounding in floats cannot push a loss that equals the limit past it


class FrontPoint(NamedTuple):
    mults: int
    value: float
    """The metric's value on the validation split."""


def front(points: Sequence[FrontPoint], metric: Metric) -> list[int]:
    """The indices of the points that no other equals or beats on both counts, cheapest first."""
    merits = [metric.merit(point.value) for point in points]
    kept: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (points[i].mults, -merits[i])):
        if not kept or merits[index] > merits[kept[-1]]:
            kept.append(index)
    return kept


def reference_points(points: Sequence[FrontPoint], metric: Metric) -> dict[str, int]:
    """Ref1 is the best net, and Ref2 the cheapest that is negligibly worse.

    Ref3 is the knee: the closest to the origin, once cost and error are each scaled to the front's range.
    """
    indices = front(points, metric)
    cheapest = points[indices[0]]
    best = points[indices[-1]]

    def is_as_good(index: int) -> bool:
        return round(metric.lost(best.value, points[index].value), _DIGITS_OF_A_LOSS) <= metric.negligible_loss

    def distance(index: int) -> float:
        cost = (points[index].mults - cheapest.mults) / (best.mults - cheapest.mults or 1)
        error = (best.value - points[index].value) / (best.value - cheapest.value or 1)
        return math.hypot(cost, error)

    return {"ref1": indices[-1], "ref2": next(filter(is_as_good, indices)), "ref3": min(indices, key=distance)}
