"""The Pareto front of a metric against a cost, and its three reference points."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core.tasks import Metric

_DIGITS_OF_A_LOSS = 7  # so that rounding in floats cannot push a loss that equals the limit past it


class Axis(NamedTuple):
    """The figure that a front shows beside the metric."""

    key: str
    """Its column in `front.csv`."""
    title: str
    is_rate: bool = False
    """Whether more is better. Only finalists are measured for a rate, and their cost is its inverse."""

    def cost(self, figure: float) -> float:
        return 1 / figure if self.is_rate else figure


MULTIPLICATIONS = Axis("mults", "multiplications for one sample")


class FrontPoint(NamedTuple):
    cost: float
    value: float
    """The metric's value on the validation split."""


def front(points: Sequence[FrontPoint], metric: Metric) -> list[int]:
    """The indices of the points that no other equals or beats on both counts, cheapest first."""
    merits = [metric.merit(point.value) for point in points]
    kept: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (points[i].cost, -merits[i])):
        if not kept or merits[index] > merits[kept[-1]]:
            kept.append(index)
    return kept


def reference_points(
    points: Sequence[FrontPoint],
    metric: Metric,
    is_within_noise: Callable[[int, int], bool] = lambda best, other: False,
) -> dict[str, int]:
    """Ref1 is the best net, and Ref2 the cheapest that is negligibly worse, or not measurably so.

    Ref3 is the knee: the closest to the origin, once cost and error are each scaled to the front's range.
    """
    indices = front(points, metric)
    cheapest = points[indices[0]]
    best = points[indices[-1]]

    def is_as_good(index: int) -> bool:
        lost = round(metric.lost(best.value, points[index].value), _DIGITS_OF_A_LOSS)
        return lost <= metric.negligible_loss or is_within_noise(indices[-1], index)

    def distance(index: int) -> float:
        cost = (points[index].cost - cheapest.cost) / (best.cost - cheapest.cost or 1)
        error = (best.value - points[index].value) / (best.value - cheapest.value or 1)
        return math.hypot(cost, error)

    return {"ref1": indices[-1], "ref2": next(filter(is_as_good, indices)), "ref3": min(indices, key=distance)}
