"""Which columns are features, and how a text column becomes inputs."""

import re
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from ...core.columns import Categories
from . import names
from .column import SHARED_ROWS, Column
from .spelling import key

MAX_CATEGORIES = 64
_FEWEST_ROWS = 10  # fewer may rise, or all differ, by chance
_NEARLY_ALL = 0.95
_LONG_NUMBER = 1e8  # phone numbers and seconds since 1970 lie above it
_UNEVEN_STEPS = 2.5  # nine in ten of a clock's steps are below this many medians; a sorted measurement's are not
_CHANCE_REPEATS = 10  # where so many pairs of whole numbers would be equal by chance, none is no chance
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d|\d\d?[- ][a-z]{3}[- ]\d\d", re.I)


class Unfit(StrEnum):
    """Why a column is no feature. In a file that is sorted by class, a counter or a time gives the label away."""

    EMPTY = "it is empty"
    COUNTER = "it counts the rows"
    TIME = "it holds dates or times"
    IDENTIFIER = "it holds names or identifiers"
    FREE_TEXT = "it holds free text"


def unfit(column: Column) -> Unfit | None:
    if names.is_date_name(column.name):
        return Unfit.TIME
    if not column.is_numeric:
        return _unfit_text(column)
    if not len(column.filled):
        return Unfit.EMPTY
    if column.is_whole and names.is_identifier_name(column.name) and column.distinct > 2:
        return Unfit.IDENTIFIER
    return _unfit_numbers(column) if len(column.filled) >= _FEWEST_ROWS else None


def _unfit_text(column: Column) -> Unfit | None:
    if 2 * sum(bool(_DATE.match(value)) for value in column.sample) > len(column.sample):
        return Unfit.TIME
    if names.is_identifier_name(column.name) and column.distinct > 2:
        return Unfit.IDENTIFIER
    if 2 * column.distinct > len(column.cells):
        return Unfit.FREE_TEXT
    shared_rows = sum(column.counts[value] for value in categories_of(column).values)
    return Unfit.FREE_TEXT if 2 * shared_rows < column.counts.total() else None


def _unfit_numbers(column: Column) -> Unfit | None:
    values = column.filled
    steps = np.diff(values)
    rising = float((steps > 0).mean())
    falling = float((steps < 0).mean())
    if names.is_clock_name(column.name) and column.distinct > 2 and falling < (1 - _NEARLY_ALL) * (rising + falling):
        return Unfit.TIME
    if max(rising, falling) >= _NEARLY_ALL:
        median, large = np.quantile(abs(steps), [0.5, 0.9])
        if large <= _UNEVEN_STEPS * median or (column.is_whole and max(rising, falling) == 1):
            return Unfit.COUNTER
    if values.min() >= _LONG_NUMBER:
        if not min(rising, falling) and column.distinct > 2:
            return Unfit.TIME
        if column.is_whole and values.max() < 10 * values.min() and 2 * column.distinct > len(values):
            return Unfit.IDENTIFIER
    if column.is_whole and column.distinct == len(values):
        is_dense = len(values) ** 2 > 2 * _CHANCE_REPEATS * np.ptp(values)
        if is_dense or names.is_numbering_name(column.name):
            return Unfit.COUNTER
    return None


def categories_of(column: Column) -> Categories:
    commonest = sorted(column.counts, key=lambda value: (-column.counts[value], value))[:MAX_CATEGORIES]
    shared = sorted(value for value in commonest if column.counts[value] >= SHARED_ROWS)
    return Categories(column.position, tuple(shared), has_others=len(shared) < len(column.counts))


def one_hot(column: Column, categories: Categories) -> NDArray[np.bool_]:
    numbers = {value: number for number, value in enumerate(categories.values)}
    values, of_row = column.spellings
    found = np.array([numbers.get(key(value), -1) for value in values])
    return found[of_row, None] == np.arange(len(numbers))
