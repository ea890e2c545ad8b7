"""One column of a table, as numbers or as categories."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas
from numpy.typing import NDArray

from ...core.columns import column_title
from ...core.errors import BadInput
from ...core.network import Integers
from .names import is_label_name
from .spelling import COMMA, POINT, as_number, cleaned, decimal_marks, is_missing, is_word, key, shared_marks, symbol_of

SHARED_ROWS = 5
"""A value that fewer rows have could give one of them away, so it never becomes a category."""
_FEW_VALUES = 20
_SAMPLED_VALUES = 1000
_WORDS = {"true": 1.0, "false": 0.0, "none": np.nan}
"""These are what Python writes among numbers."""
_WITH_UNIT = re.compile(r"([<>~≤≥]=? ?)-?[\d.,]+|-?[\d.,]+( ?°\w?| ?[^\W\d][\w/²³]{0,4})")


@dataclass(frozen=True, eq=False)
class Sheet:
    """What all columns of a table share."""

    path: Path
    rows: Integers
    """Each row's number in the file, from 1."""
    decimal_mark: str | None
    is_mark_chosen: bool
    has_header: bool


class Spellings(NamedTuple):
    values: list[str]
    """The different cells, in the order of their first rows."""
    of_row: Integers
    """Each row's index into `values`."""


@dataclass(frozen=True, eq=False)
class Column:
    sheet: Sheet
    position: int
    name: str
    cells: NDArray[Any]
    """These are numbers if all were plainly written, and else the text of each cell."""

    @property
    def title(self) -> str:
        return column_title(self.position, self.name)

    @cached_property
    def spellings(self) -> Spellings:
        of_row, values = self._factorized
        if self._is_parsed:
            return Spellings(["" if np.isnan(value) else f"{value:.15g}" for value in values], of_row)
        return Spellings(list(map(cleaned, values)), of_row)

    @cached_property
    def sample(self) -> dict[str, int]:
        """Up to a thousand of the filled text cells, each with the number of rows that have it."""
        of_row, values = self._factorized
        found = Counter[str]()
        for value, count in zip(values[:_SAMPLED_VALUES], np.bincount(of_row).tolist(), strict=False):
            found[cleaned(value)] += count
        return {value: count for value, count in found.items() if not is_missing(value)}

    @cached_property
    def is_numeric(self) -> bool:
        """A stray word does not make numbers into categories; `numbers` then refuses it."""
        if self._is_parsed:
            return True
        words = {value: count for value, count in self.sample.items() if is_word(value)}
        if not words:
            return True
        are_classes = is_label_name(self.name) and min(self.sample.values()) >= SHARED_ROWS
        if are_classes or (len(self.sample) <= _FEW_VALUES and min(words.values()) >= SHARED_ROWS):
            return False  # such as 2, 4 and "more"
        units = Counter(found[1] or found[2] for found in map(_WITH_UNIT.fullmatch, words) if found)
        if 2 * max(units.values(), default=0) > len(words):
            return True
        return len(words) <= _FEW_VALUES and 2 * len(words) < len(self.sample)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """An empty cell is NaN."""
        values = self.cells.astype(np.float64, copy=False) if self._is_parsed else self._read_numbers()
        if np.isinf(values).any():
            self.refuse(int(np.isinf(values).argmax()), "is infinite; correct it, or leave the cell empty")
        return values

    @property
    def is_filled(self) -> NDArray[np.bool_]:
        if self._is_parsed:
            return ~np.isnan(self.cells)
        values, of_row = self.spellings
        return ~np.array(list(map(is_missing, values)))[of_row]

    @cached_property
    def filled(self) -> NDArray[np.float64]:
        """The numbers of the cells that are not empty."""
        is_empty = np.isnan(self.numbers)
        return self.numbers[~is_empty] if is_empty.any() else self.numbers

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and bool((self.filled == np.rint(self.filled)).all())

    @cached_property
    def distinct(self) -> int:
        """How many different values the filled cells have."""
        if self.is_numeric:
            return len(pandas.unique(self.filled))
        spelt = len(self._factorized[1])
        return spelt if spelt > _SAMPLED_VALUES else len(set(map(key, self.sample)))

    @cached_property
    def counts(self) -> Counter[str]:
        """How many rows have each category."""
        values, of_row = self.spellings
        found = Counter[str]()
        for value, count in zip(values, np.bincount(of_row).tolist(), strict=True):
            if not is_missing(value):
                found[key(value)] += count
        return found

    def refuse(self, index: int, cause: str) -> NoReturn:
        raise BadInput(f"{self.sheet.path}, row {self.sheet.rows[index]}, {self.title} {cause}")

    @property
    def _is_parsed(self) -> bool:
        return self.cells.dtype.kind != "O"

    @cached_property
    def _factorized(self) -> tuple[Integers, NDArray[Any]]:
        return pandas.factorize(self.cells, use_na_sentinel=False)

    def _read_numbers(self) -> NDArray[np.float64]:
        values, of_row = self.spellings
        written = [value for value in values if not is_missing(value) and key(value) not in _WORDS]
        mark = self._decimal_mark(written)
        if stranger := next((value for value in written if symbol_of(value) != symbol_of(written[0])), None):
            self._refuse_value(stranger, f"but another cell holds {written[0][:40]!r}; write all in one unit")

        def number(value: str) -> float:
            if is_missing(value):
                return np.nan
            return _WORDS[key(value)] if value[0].isalpha() else as_number(value, mark)

        return np.array(list(map(number, values)))[of_row]

    def _decimal_mark(self, values: list[str]) -> str:
        sheet = self.sheet
        marks = {sheet.decimal_mark or POINT} if sheet.is_mark_chosen else shared_marks(values)
        if len(marks) == 2:
            marked = next((value for value in values if POINT in value or COMMA in value), None)
            if marked and not sheet.decimal_mark:
                self._refuse_ambiguous(marked)
            return sheet.decimal_mark or POINT
        if not marks or sheet.is_mark_chosen:
            self._require_numbers(values, sheet.decimal_mark)
        mark = marks.pop()
        thousands = COMMA if mark == POINT else POINT
        grouped = [value for value in values if thousands in value]
        # A lone 1,234 among 2.5 and 0.75 is as likely to be a slip as a thousand.
        is_doubtful = any(mark in value for value in values) and not any(mark in value for value in grouped)
        if grouped and is_doubtful and not sheet.is_mark_chosen:
            self._refuse_ambiguous(grouped[0])
        return mark

    def _require_numbers(self, values: list[str], mark: str | None) -> None:
        if word := next(filter(is_word, values), None):
            self._refuse_value(
                word,
                f"not a plain number; correct it, or leave the column out with --ignore-column {self.position + 1}",
            )
        mark = mark or Counter(mark for value in values for mark in sorted(decimal_marks(value))).most_common(1)[0][0]
        if stranger := next((value for value in values if mark not in decimal_marks(value)), None):
            self._refuse_value(stranger, f"but the table's decimal mark is {mark!r}; write all numbers alike")

    def _refuse_ambiguous(self, value: str) -> NoReturn:
        self._refuse_value(
            value, "whose mark could stand for thousands or decimals; add --decimal point or --decimal comma"
        )

    def _refuse_value(self, value: str, cause: str) -> NoReturn:
        values, of_row = self.spellings
        self.refuse(int((of_row == values.index(value)).argmax()), f"holds {value[:40]!r}, {cause}")
