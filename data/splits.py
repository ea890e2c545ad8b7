"""Divides samples into training, validation and test parts."""

from typing import NamedTuple

import numpy as np

from ..core.network import Integers

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15
MAX_VALIDATION_SAMPLES = 5000
_RARE_CLASS_SAMPLES = 20  # the cap on the validation part takes no class below so many
_PARTS = 3


class Split(NamedTuple):
    """Each part's indices, shuffled. `test` is empty where the data has a test part of its own."""

    train: Integers
    validation: Integers
    test: Integers


def honest_split(strata: Integers, blocks: Integers | None, seed: int, *, needs_test: bool) -> Split:
    """Keeps the strata in proportion, and the samples of each of the numbered `blocks` on one side."""
    known = np.arange(len(strata))
    test = known[:0]
    if needs_test:
        known, test = _held_out(strata, blocks, TEST_SHARE, len(strata), seed)
    known_blocks = None if blocks is None else blocks[known]
    train, validation = _held_out(strata[known], known_blocks, VALIDATION_SHARE, MAX_VALIDATION_SAMPLES, seed)
    if blocks is not None and len(validation) > 2 * MAX_VALIDATION_SAMPLES:
        validation = validation[_held_out(strata[known[validation]], None, 1, MAX_VALIDATION_SAMPLES, seed)[1]]
    return Split(known[train], known[validation], test)


def given_split(count: int, validation_count: int, seed: int) -> Split:
    """For data whose last samples are its own validation part."""
    order = _shuffled(count, seed)
    is_train = order < count - validation_count
    return Split(order[is_train], order[~is_train], order[:0])


def first_split(labels: Integers, seed: int, *, needs_test: bool) -> tuple[Integers, Split]:
    """The split of models of formats 1 and 2. Also gives the order in which their hash covers the other samples."""
    known = np.arange(len(labels))
    test = known[:0]
    if needs_test:
        known, test = split_by_class(labels, TEST_SHARE, seed)
    share = min(VALIDATION_SHARE, MAX_VALIDATION_SAMPLES / len(known))
    train, validation = split_by_class(labels[known], share, seed)
    return known, Split(known[train], known[validation], test)


def split_by_class(labels: Integers, share: float, seed: int) -> tuple[Integers, Integers]:
    """Shuffled indices to keep and to hold out, with `share` of each class held out."""
    order = _shuffled(len(labels), seed)
    held_out = np.zeros(len(labels), bool)
    for members in _members(labels[order]):
        held_out[members[: round(share * len(members))]] = True
    return order[~held_out], order[held_out]


def _shuffled(count: int, seed: int) -> Integers:
    return np.random.RandomState(seed).permutation(count)  # NumPy never changes this generator's stream


def _members(strata: Integers) -> list[Integers]:
    return [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]


def _held_out(
    strata: Integers, blocks: Integers | None, share: float, most: int, seed: int
) -> tuple[Integers, Integers]:
    """Like `split_by_class`, but with about `most` in all, and something of every stratum on both sides if it can."""
    order = _shuffled(len(strata), seed)
    strata = strata[order]
    if blocks is None:
        block_of = np.arange(len(order))
        block_strata = strata
    else:
        # A block takes the place of its first sample, so a few copies leave the rest of the split as it would be.
        _, firsts, block_of = np.unique(blocks, return_index=True, return_inverse=True)
        block_of = order.argsort()[firsts].argsort().argsort()[block_of[order]]
        block_strata = _block_strata(strata, block_of)
    sizes = np.bincount(block_of)
    capped_share = min(share, most / len(order))
    is_held = np.zeros(len(sizes), bool)
    for members in _members(block_strata):
        total = sizes[members].sum()
        wanted = max(round(capped_share * total), min(round(share * total), _RARE_CLASS_SAMPLES), 1)
        # A block far above what is wanted is the last to be held out.
        members = members[np.argsort(sizes[members] > 2 * wanted, kind="stable")]
        count = abs(np.cumsum(sizes[members]) - wanted).argmin() + 1
        is_held[members[: min(count, len(members) - 1)]] = True
    held_out = is_held[block_of]
    return order[~held_out], order[held_out]


def _block_strata(strata: Integers, block_of: Integers) -> Integers:
    """A block counts for its rarest class. Mixed blocks that are too few for every part form one more stratum."""
    rarity = np.bincount(strata).argsort(kind="stable").argsort()[strata]
    rarest = np.full(block_of.max() + 1, rarity.max())
    commonest = np.zeros_like(rarest)
    np.minimum.at(rarest, block_of, rarity)
    np.maximum.at(commonest, block_of, rarity)
    is_pooled = (rarest != commonest) & (np.bincount(rarest)[rarest] < _PARTS)
    return np.where(is_pooled, rarity.max() + 1, rarest)
