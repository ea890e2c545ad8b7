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

from ..core.errors import BadInput
from ..core.inputs import Columns

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_TABLE_BYTES = 1 << 30
_LABEL_NAMES = ("label", "class", "target", "y", "species", "category")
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
            rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            return _Reader(path, (row for row in rows if any(row.cells))).table(choice, known, width, labelled)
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
        return bool(np.isfinite(float(cell.replace(",", "."))))
    except ValueError:
        return False


class _Reader:
    def __init__(self, path: Path, rows: Iterator[_Row]) -> None:
        self.path, leading = path, list(islice(rows, _LEADING_ROWS))
        if not leading:
            raise BadInput(f"{path} has no rows; give a table with a row for each sample")
        filled = [max(place for place, cell in enumerate(row.cells) if cell) + 1 for row in leading]
        self.width = max(filled[len(filled) // 2 :])
        # A title above the table fills a cell or two, and starts with a word.
        while leading[1:] and 2 * sum(map(bool, leading[0].cells)) <= self.width and self._is_title(leading[0].cells):
            leading.pop(0)
        self.names = tuple(self._cells(leading.pop(0))) if self._has_header(leading) else ("",) * self.width
        if not leading:
            raise BadInput(f"{path} has a header but no rows; give a table with a row for each sample")
        self.sample, self.rows = list(zip(*map(self._cells, leading), strict=True)), chain(leading, rows)
        numbers = [cell for column in self.sample for cell in column if _is_number(cell)]
        commas = [cell for cell in numbers if _DECIMAL_COMMA.fullmatch(cell)]
        self.decimal_comma = not all(map(_THOUSANDS.fullmatch, commas)) and not any("." in cell for cell in numbers)

    def table(self, choice: ColumnChoice, known: Columns | None, width: int | None, labelled: bool) -> Table:
        label, features = self._known_layout(known) if known and choice.label is None else self._layout(choice, width)
        if known and any(known.names) and any(self.names) and choice.label is not None:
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

    def _has_header(self, leading: list[_Row]) -> bool:
        first, *others = map(self._cells, leading)
        numeric = [place for place in range(self.width) if all(_is_number(row[place]) for row in others[:5])]
        texts = [place for place in numeric if not _is_number(first[place])]
        numbers = [cell for cell in first if _is_number(cell)]
        counts = len(numbers) > 2 and any(
            numbers == list(map(str, range(start, start + len(numbers)))) for start in (0, 1)
        )
        return (
            2 * len(texts) > len(numeric)
            or counts
            or any(cell.casefold() in _LABEL_NAMES for cell in first if cell != "y")
        )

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
        column = self.sample[place]
        counted = len(column) > 9 and any(column == tuple(map(str, range(n, n + len(column)))) for n in (0, 1))
        return (
            counted
            or self.names[place].casefold() in ("id", "index")
            or (any(self.names) and not self.names[place] and not place)
        )

    def _guess_label(self, places: list[int]) -> int:
        named = [place for place in places if self.names[place].casefold() in _LABEL_NAMES]
        texts = [place for place in places if 2 * sum(map(_is_number, self.sample[place])) < len(self.sample[place])]
        whole = [
            place
            for place in {*places[:1], *places[-1:]}
            if all(re.fullmatch(r"-?\d*([.,]0)?", cell) for cell in self.sample[place])
        ]
        named = [
            place
            for place in named
            if place in texts or all(re.fullmatch(r"-?\d*([.,]0)?", cell) for cell in self.sample[place])
        ]
        candidates = named or texts or whole
        if len(candidates) != 1:
            raise BadInput(f"cannot tell which column of {self.path} holds the class; name it with --label-column")
        return candidates[0]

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
