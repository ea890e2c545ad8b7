"""A CSV file as rows of features, and their labels."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Columns
from ..core.errors import BadInput

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TABLE_BYTES = 1 << 30
_LABEL_NAMES = ("label", "class", "target", "y", "species", "category")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-")
_WHOLE = re.compile(r"-?\d*([.,]0)?")
_LEADING_ROWS = 200
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class ColumnChoice:
    """Each a name, or a number from 1."""

    label: str | int | None = None
    ignored: Sequence[str | int] = ()


class Table(NamedTuple):
    features: NDArray[np.float64]
    labels: NDArray[Any] | None
    lines: list[int]
    columns: Columns


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(
    path: Path, choice: ColumnChoice, known: Columns | None = None, width: int | None = None, labelled: bool = True
) -> Table:
    """`known` is the layout that a model was trained on; `width` is how many features it takes."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise BadInput(f"{path} is larger than {MAX_TABLE_BYTES >> 30} GB; give a part of it, or an .npz file")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            separator = _separator(list(islice(filter(str.strip, file), _LEADING_ROWS)))
            file.seek(0)
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            rows = (_Row(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader)
            return _Reader(path, (row for row in rows if any(row.cells)), known).table(choice, known, width, labelled)
    except UnicodeError as error:
        raise BadInput(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise BadInput(f"{path} is not a CSV file ({error}); save it as one") from error


def _separator(lines: list[str]) -> str:
    """Commas come last, since they also stand in numbers."""
    return next(
        (
            mark
            for mark in "\t;|"
            if lines and all(len(cells) > 1 for cells in csv.reader(lines[len(lines) // 2 :], delimiter=mark))
        ),
        ",",
    )


def _is_number(cell: str) -> bool:
    try:
        return "_" not in cell and bool(np.isfinite(float(cell.replace(",", "."))))
    except ValueError:
        return False


class _Reader:
    def __init__(self, path: Path, rows: Iterator[_Row], known: Columns | None) -> None:
        self.path, leading = path, list(islice(rows, _LEADING_ROWS))
        if not leading:
            raise BadInput(f"{path} has no rows; give a table with a row for each sample")
        filled = [max(place for place, cell in enumerate(row.cells) if cell) + 1 for row in leading]
        self.width = max(filled[len(filled) // 2 :])
        # A title above the table fills a cell or two, and starts with a word.
        while leading[1:] and 2 * sum(map(bool, leading[0].cells)) <= self.width and self._is_title(leading[0].cells):
            leading.pop(0)
        if not any(map(_is_number, leading[0].cells)):  # a header may name last columns that are empty
            self.width = max(self.width, filled[-len(leading)])
        if self.width < 2 and len(leading[-1].cells[0].split()) > 1:
            raise BadInput(f"{path} has one column; separate its cells with commas, semicolons or tabs")
        self.names = tuple(self._cells(leading.pop(0))) if self._has_header(leading, known) else ("",) * self.width
        if not leading:
            raise BadInput(f"{path} has a header but no rows; give a table with a row for each sample")
        self.sample, self.rows = list(zip(*map(self._cells, leading), strict=True)), chain(leading, rows)
        numbers = [cell for column in self.sample for cell in column if _is_number(cell)]
        commas = [cell for cell in numbers if _DECIMAL_COMMA.fullmatch(cell)]
        self.decimal_comma = not all(map(_THOUSANDS.fullmatch, commas)) and not any("." in cell for cell in numbers)

    def table(self, choice: ColumnChoice, known: Columns | None, width: int | None, labelled: bool) -> Table:
        as_known = choice.label is None and (not choice.ignored or self.width == len(known.names if known else ()))
        label, features = self._known_layout(known) if known and as_known else self._layout(choice, width)
        if known and any(known.names) and any(self.names) and not as_known:
            features = self._known_layout(known)[1]
        if not features or (width and len(features) != width):
            wanted = f"the model takes {width}" if width else "a classifier needs at least one"
            raise BadInput(f"{self.path} has {len(features)} feature columns, and {wanted}; see --ignore-column")
        label = label if labelled else None
        values, labels, lines = [], [], []
        for row in self.rows:
            cells = self._cells(row)
            values.append(self._numbers(row.line, cells, features))
            lines.append(row.line)
            if label is not None:
                labels.append(cells[label] or self._refuse(row.line, label, "is empty; fill it in or remove the row"))
        if label is not None and all(map(_is_number, {each for each in labels if each.casefold() not in _MISSING})):
            for line, text in zip(lines, labels, strict=True):
                if not _is_number(text):
                    self._refuse(line, label, f"holds {text!r} in place of a class; fill it in or remove the row")
        columns = Columns(self.names, -1 if label is None else label, tuple(features))
        return Table(np.array(values), None if label is None else _as_classes(labels), lines, columns)

    def _is_title(self, cells: list[str]) -> bool:
        return not any(map(_is_number, cells)) or (len(cells) < self.width and not _is_number(cells[0]))

    def _cells(self, row: _Row) -> list[str]:
        if any(row.cells[self.width :]):
            raise BadInput(
                f"{self.path}, row {row.line} has more than the table's {self.width} cells; correct or remove it"
            )
        return row.cells[: self.width] + [""] * (self.width - len(row.cells))

    def _has_header(self, leading: list[_Row], known: Columns | None) -> bool:
        first, *others = map(self._cells, leading)
        numeric = [place for place in range(self.width) if all(_is_number(row[place]) for row in others[:5])]
        words = [place for place, cell in enumerate(first) if not _is_number(cell) and cell.casefold() not in _MISSING]
        if 2 * len(set(words) & set(numeric)) > len(numeric):
            return True
        if known and not any(known.names):
            return False
        # Numbers can be names too: positions, or wavelengths above a word that no other row has.
        numbers = [float(cell.replace(",", ".")) for cell in first if _is_number(cell)]
        counts = len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
        rising = len(numbers) > 2 and bool((np.diff(numbers) > 0).all())
        lone = [
            place
            for place in words
            if len(others) > 5
            and first[place] not in (values := {row[place] for row in others})
            and 3 * len(values) <= len(others)
        ]
        return counts or any(rising or first[place].casefold() in _LABEL_NAMES for place in lone)

    def _known_layout(self, known: Columns) -> tuple[int | None, list[int]]:
        ours, theirs = ([name.casefold() for name in names] for names in (self.names, known.names))
        if any(ours) and any(theirs) and ours != theirs:
            if missing := [known.names[place] for place in known.features if ours.count(theirs[place]) != 1]:
                raise BadInput(f"{self.path} needs exactly one column {missing[0]!r}, which the model was trained with")
            label = ours.index(theirs[known.label]) if known.label >= 0 and theirs[known.label] in ours else None
            return label, [ours.index(theirs[place]) for place in known.features]
        if self.width == len(known.names):
            return None if known.label < 0 else known.label, list(known.features)
        if self.width == len(known.features):
            return None, list(range(self.width))
        raise BadInput(
            f"{self.path} has {self.width} columns; give the {len(known.names)} that the model was trained on, "
            f"or only its {len(known.features)} features"
        )

    def _layout(self, choice: ColumnChoice, width: int | None) -> tuple[int | None, list[int]]:
        ignored = {self._place(column, "--ignore-column") for column in choice.ignored}
        places = [place for place in range(self.width) if place not in ignored]
        label = None if choice.label is None else self._place(choice.label, "--label-column")
        if len(places) - (label is not None) != width:
            # In a file sorted by class, the row's number would give the label away.
            places = [place for place in places if place == label or not self._counts_rows(place)]
        if label is None and len(places) != width:
            label = self._guess_label(places)
        return label, [place for place in places if place != label]

    def _place(self, column: str | int, option: str) -> int:
        names, text = [name.casefold() for name in self.names], str(column).strip().casefold()
        if text.isdecimal() and 1 <= int(text) <= self.width:
            return int(text) - 1
        if text and names.count(text) == 1:
            return names.index(text)
        choices = f", or one of {', '.join(self.names[:20])}" if any(names) else ""
        raise BadInput(
            f"{option} {column} is not one column of {self.path}; give a number from 1 to {self.width}{choices}"
        )

    def _counts_rows(self, place: int) -> bool:
        column, name = self.sample[place], self.names[place].casefold()
        start = int(column[0]) if column[0].isdecimal() else 0
        counted = len(column) > 9 and column == tuple(map(str, range(start, start + len(column))))
        named = name in ("id", "index") or (any(self.names) and not name and not place)
        return counted or (named and len(set(column)) == len(column))

    def _guess_label(self, places: list[int]) -> int:
        texts = [place for place in places if 2 * sum(map(_is_number, self.sample[place])) < len(self.sample[place])]
        whole = [place for place in places if all(map(_WHOLE.fullmatch, self.sample[place]))]
        named = {place for place in texts + whole if self.names[place].casefold() in _LABEL_NAMES}
        outer = {place for place in whole if place in (places[0], places[-1])}
        repeating = {place for place in outer if 2 * len(set(self.sample[place])) <= len(self.sample[place])}
        if len(candidates := named or {*texts, *repeating} or outer) != 1:
            raise BadInput(f"cannot tell which column of {self.path} holds the class; name it with --label-column")
        return candidates.pop()

    def _numbers(self, line: int, cells: list[str], features: list[int]) -> NDArray[np.float64]:
        texts = [cells[place].replace(",", ".") if self.decimal_comma else cells[place] for place in features]
        try:
            if np.isfinite(values := np.array(texts, np.float64)).all():
                return values
        except ValueError:
            pass
        place = next(place for place, text in zip(features, texts, strict=True) if "," in text or not _is_number(text))
        if not cells[place]:
            self._refuse(line, place, "is empty; fill it in or remove the row")
        if _is_number(cells[place]):
            self._refuse(
                line,
                place,
                f"holds {cells[place]!r}, whose comma could mark thousands or decimals; use a decimal point alone",
            )
        self._refuse(
            line, place, f"holds {cells[place][:40]!r}, not a number; correct it, or pass --ignore-column {place + 1}"
        )

    def _refuse(self, line: int, place: int, cause: str) -> NoReturn:
        name = f" ({self.names[place]})" if self.names[place] else ""
        raise BadInput(f"{self.path}, row {line}, column {place + 1}{name} {cause}")


def _as_classes(labels: list[str]) -> NDArray[Any]:
    """Numbers if all are; otherwise each class as it is first spelt."""
    if all(map(_is_number, set(labels))):
        return np.array([label.replace(",", ".") for label in labels], np.float64)
    spellings = {label.casefold(): label for label in reversed(labels)}
    return np.array([spellings[label.casefold()] for label in labels])
