"""Finds the samples that give each other away, and so must stay on one side of a split."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.columns import Columns
from ..core.network import Integers
from .near_copies import near_originals
from .recordings import stretches, window_order
from .source import Source

_ROWS_OF_A_COMBINATION = 8
_FEW_COMBINATIONS = 32
_FEWEST_ORIGINALS = 5  # in each class; fewer clumps are the shape of the class
_LARGEST_BLOCK = 0.3  # of all samples


class Blocks(NamedTuple):
    numbers: Integers | None
    """Each sample's block. It is None if every sample stands alone."""
    reasons: tuple[str, ...] = ()


def find_blocks(source: Source, inputs: NDArray[Any], strata: Integers, values: NDArray[Any] | None) -> Blocks:
    """`values` are a regressor's targets; otherwise the strata are the classes."""
    rows = inputs.reshape(len(inputs), -1)
    relations: dict[str, Integers] = {}
    if source.groups is not None:
        groups = np.unique(source.groups.ravel(), return_inverse=True)[1]
        title = f"groups of {source.group_title}" if source.group_title else "recordings"
        relations[f"the {groups.max() + 1:,} {title}"] = groups
    elif (found := _stretches_in_any_order(rows, strata, values)) is not None:
        relations[f"neighbouring samples of a recording, in {found.max() + 1:,} stretches"] = found
    without_copies = Blocks(next(iter(relations.values()), None), tuple(relations))

    originals = _with_near_copies(rows, first_copies(rows), strata, is_table=inputs.shape[1:3] == (1, 1))
    count = int((originals != np.arange(len(rows))).sum())
    if not count or _has_few_combinations(rows, source.columns):
        return without_copies
    reasons = (*relations, f"{count:,} {'copy' if count == 1 else 'copies'} of other samples")
    if without_copies.numbers is None:
        return Blocks(originals, reasons)
    joined = _joined(without_copies.numbers, originals)
    # A reading that many recordings pass through, such as silence, would tie all of them into one block.
    largest = max(_LARGEST_BLOCK * len(rows), np.bincount(without_copies.numbers).max())
    return Blocks(joined, reasons) if np.bincount(joined).max() <= largest else without_copies


def _stretches_in_any_order(rows: NDArray[Any], strata: Integers, values: NDArray[Any] | None) -> Integers | None:
    found = stretches(rows, strata, values)
    if found is not None or (order := window_order(rows)) is None:
        return found
    found = stretches(rows[order], strata[order], None if values is None else values[order])
    return None if found is None else found[order.argsort()]


def _with_near_copies(rows: NDArray[Any], originals: Integers, strata: Integers, is_table: bool) -> Integers:
    different, of_row = np.unique(originals, return_inverse=True)
    near = near_originals(rows if len(different) == len(rows) else rows[different], is_table)
    if near is None:
        return originals
    merged = different[near][of_row]
    has_enough = [len(np.unique(merged[strata == stratum])) >= _FEWEST_ORIGINALS for stratum in range(strata.max() + 1)]
    return np.where(np.array(has_enough)[strata], merged, originals)


def first_copies(rows: NDArray[Any]) -> Integers:
    """For each row, the index of the first that equals it."""
    seen: dict[int, int] = {}
    return np.array([seen.setdefault(_row_hash(row), index) for index, row in enumerate(rows)])


def count_copies(samples: NDArray[Any], originals: NDArray[Any]) -> int:
    """How many of `samples` are among `originals`."""
    seen = set(map(_row_hash, originals))
    return sum(_row_hash(sample) in seen for sample in samples)


def _row_hash(row: NDArray[Any]) -> int:
    return hash(row.tobytes())


def _has_few_combinations(rows: NDArray[Any], columns: Columns | None) -> bool:
    """Where a few categories make up a row, every new sample is a copy too, so an honest test has copies."""
    sources = np.array(columns.input_columns if columns else range(rows.shape[1]))
    most = max(len(rows) / _ROWS_OF_A_COMBINATION, min(_FEW_COMBINATIONS, len(rows) / 2))
    combinations = 1
    for source in np.unique(sources):
        places = np.flatnonzero(sources == source)
        combinations *= len(places) if len(places) > 1 else len(np.unique(rows[:, places[0]]))
        if combinations > most:
            return False
    return True


def _joined(blocks: Integers, originals: Integers) -> Integers:
    """Blocks that share a copy become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = blocks.max() + 1
    links = coo_array((np.ones(len(blocks)), (blocks, blocks[originals])), shape=(count, count))
    return connected_components(links, directed=False)[1][blocks]
