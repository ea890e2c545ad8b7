"""Bins coded by bisection, from chapter 5 of Wang's thesis. A value's bin is its integer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.network import Interval

Genes = NDArray[np.float64]
"""One less than there are bins, each from 0 to 1."""
_FEW_CUTS = 16  # so few comparisons beat a binary search


def uniform_genes(bits: int) -> Genes:
    return np.full((1 << bits) - 1, 0.5)


def boundaries(genes: Genes) -> Genes:
    """The middle gene cuts the range from 0 to 1, and each half is cut by its own middle gene in turn."""
    cut = np.linspace(0, 1, len(genes) + 2)
    half = (len(genes) + 1) // 2
    while half:
        places = np.arange(half, len(genes) + 1, 2 * half)
        cut[places] = cut[places - half] + genes[places - 1] * (cut[places + half] - cut[places - half])
        half //= 2
    return cut[1:-1]


def edges(genes: Genes) -> Genes:
    """The boundaries in units of one level, so that genes of 0.5 round to the nearest."""
    if len(genes) == 1:
        return 4 * genes - 2
    return Interval.of_weights(len(genes).bit_length()).low - 0.5 + (len(genes) + 1) * boundaries(genes)


def binned(values: NDArray[np.floating], genes: Genes) -> NDArray[Any]:
    if len(genes) == 1:
        return np.where(values >= edges(genes)[0], 1, -1)
    low = Interval.of_weights(len(genes).bit_length()).low
    cuts = edges(genes).astype(values.dtype)
    if len(genes) < _FEW_CUTS:
        return low + sum((values >= cut for cut in cuts), np.zeros(values.shape, np.int8))
    return low + np.searchsorted(cuts, values, side="right")


def at_width(genes: Genes, bits: int) -> Genes:
    """For a warm start: the cuts that both widths share, and even ones below them."""
    shared = min(bits, len(genes).bit_length())
    old_stride = (len(genes) + 1) >> shared
    new_stride = 1 << bits - shared
    result = uniform_genes(bits)
    result[new_stride - 1 :: new_stride] = genes[old_stride - 1 :: old_stride]
    return result
