"""Bins coded by bisection, from chapter 5 of Wang's thesis. A value's bin is its integer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.network import Interval

Genes = NDArray[np.float64]
"""One less than there are bins, each from 0 to 1."""


def uniform_genes(bits: int) -> Genes:
    return np.full((1 << bits) - 1, 0.5)


def boundaries(genes: Genes) -> Genes:
    """The middle gene cuts the range from 0 to 1, and each half is cut by its own middle gene in turn."""
    edges, half = np.linspace(0, 1, len(genes) + 2), (len(genes) + 1) // 2
    while half:
        cuts = np.arange(half, len(genes) + 1, 2 * half)
        edges[cuts] = edges[cuts - half] + genes[cuts - 1] * (edges[cuts + half] - edges[cuts - half])
        half //= 2
    return edges[1:-1]


def binned(values: NDArray[np.floating], genes: Genes) -> NDArray[Any]:
    """`values` are in steps of one level, so that genes of 0.5 round them to the nearest."""
    if len(genes) == 1:
        return np.where(values >= 4 * genes[0] - 2, 1, -1)
    low = Interval.of_weights(len(genes).bit_length()).low
    edges = (low - 0.5 + (len(genes) + 1) * boundaries(genes)).astype(values.dtype)
    if len(genes) < 16:  # a few comparisons beat a binary search
        return low + sum((values >= edge for edge in edges), np.zeros(values.shape, np.int8))
    return low + np.searchsorted(edges, values, side="right")


def at_width(genes: Genes, bits: int) -> Genes:
    """For a warm start: the cuts that both widths share, and even ones below them."""
    shared = min(bits, len(genes).bit_length())
    result, take, put = uniform_genes(bits), (len(genes) + 1) >> shared, 1 << bits - shared
    result[put - 1 :: put] = genes[take - 1 :: take]
    return result
