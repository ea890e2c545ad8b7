"""The trade-off between accuracy and multiplications, and its three reference points."""

import math
from collections.abc import Sequence
from typing import NamedTuple

REF2_TOLERANCE = 0.003


class Point(NamedTuple):
    mults: int
    accuracy: float


def front(points: Sequence[Point]) -> list[int]:
    """Indices of the points that no other equals or beats on both counts, cheapest first."""
    kept: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (points[i].mults, -points[i].accuracy)):
        if not kept or points[index].accuracy > points[kept[-1]].accuracy:
            kept.append(index)
    return kept


def reference_points(points: Sequence[Point]) -> dict[str, int]:
    """Ref1 is the most accurate, Ref2 the cheapest within 0.3 points of it, Ref3 the closest to the origin."""
    indices = front(points)
    cheapest, best = points[indices[0]], points[indices[-1]]

    def distance(index: int) -> float:
        cost = (points[index].mults - cheapest.mults) / (best.mults - cheapest.mults or 1)
        error = (best.accuracy - points[index].accuracy) / (best.accuracy - cheapest.accuracy or 1)
        return math.hypot(cost, error)

    close = next(i for i in indices if round(best.accuracy - points[i].accuracy, 9) <= REF2_TOLERANCE)
    return {"ref1": indices[-1], "ref2": close, "ref3": min(indices, key=distance)}
