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
_UNIX_TIMES = (0.9e9, 2.2e9)  # the years 1998 to 2039
_TIME_UNITS = (1, 1e3, 1e6, 1e9)
_THIN_END = 2  # a tenth of the rows that spans so many times what the median tenth does
_UNEVEN_STEPS = 2.5  # nine in ten of a clock's steps are below this many medians; a sorted measurement's are not
_CHANCE_REPEATS = 10  # where so many pairs of whole numbers would be equal by chance, none is no chance
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d|\d\d?[- ][a-z]{3}[- ]\d\d"
    rf"|(\d\d? )?{_MONTH} (\d\d?,? )?\d{{4}}",
    re.IGNORECASE,
)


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
    is_unique = column.distinct == len(values)
    if names.is_clock_name(column.name) and (_is_in_order(column) or (is_unique and _has_even_steps(np.sort(values)))):
        return Unfit.TIME
    if names.is_measurement_name(column.name):
        return None
    if values.min() >= _LONG_NUMBER and column.distinct > 2:
        if any(((values > _UNIX_TIMES[0] * unit) & (values < _UNIX_TIMES[1] * unit)).all() for unit in _TIME_UNITS):
            return Unfit.TIME
        if column.is_whole and values.max() < 10 * values.min() and 2 * column.distinct > len(values):
            return Unfit.IDENTIFIER
    if not column.is_whole:
        return None
    if _is_in_order(column) and _has_even_steps(values):
        return Unfit.COUNTER
    expected_repeats = len(values) ** 2 / (2 * np.ptp(values) + 1)
    is_dense = expected_repeats > (_CHANCE_REPEATS / 2 if _is_in_order(column) else _CHANCE_REPEATS)
    is_index = names.is_numbering_name(column.name) or (column.sheet.has_header and names.is_unnamed(column.name))
    return Unfit.COUNTER if is_unique and (is_dense or is_index) else None


def could_be_clock(column: Column) -> bool:
    """Whether it moves on with the rows at a steady pace. A sorted measurement mostly thins out at its ends."""
    if not column.is_numeric:
        return bool((np.diff(column.spellings.of_row) >= 0).all()) and column.distinct >= _FEWEST_ROWS
    if names.is_measurement_name(column.name) or len(column.filled) < _FEWEST_ROWS or not _is_in_order(column):
        return False
    if abs(np.diff(column.filled)).sum() > 2 * np.ptp(column.filled):
        return False  # it starts again and again, as the inner axis of a grid does
    spans = np.diff(np.quantile(column.filled, np.linspace(0, 1, 11)))
    return column.distinct >= _FEWEST_ROWS and max(spans[0], spans[-1]) <= _THIN_END * np.median(spans)


def is_steady_clock(column: Column) -> bool:
    return column.is_numeric and could_be_clock(column) and _has_even_steps(column.filled)


def _is_in_order(column: Column) -> bool:
    steps = np.diff(column.filled)
    rises = int((steps > 0).sum())
    falls = int((steps < 0).sum())
    return column.distinct > 2 and max(rises, falls) >= _NEARLY_ALL * (rises + falls)


def _has_even_steps(values: NDArray[np.float64]) -> bool:
    steps = abs(np.diff(values))
    median, large = np.quantile(steps, [0.5, 0.9])
    return bool((steps > 0).mean() >= _NEARLY_ALL and large <= _UNEVEN_STEPS * median)


def categories_of(column: Column) -> Categories:
    commonest = sorted(column.counts, key=lambda value: (-column.counts[value], value))[:MAX_CATEGORIES]
    shared = sorted(value for value in commonest if column.counts[value] >= SHARED_ROWS)
    return Categories(column.position, tuple(shared), has_others=len(shared) < len(column.counts))


def one_hot(column: Column, categories: Categories) -> NDArray[np.bool_]:
    numbers = {value: number for number, value in enumerate(categories.values)}
    values, of_row = column.spellings
    found = np.array([numbers.get(key(value), -1) for value in values])
    return found[of_row, None] == np.arange(len(numbers))
