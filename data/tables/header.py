"""Where a table starts in the first rows of its file, and what its columns are called."""

from itertools import pairwise
from typing import NamedTuple

from ...core.columns import Columns
from .names import is_label_name
from .spelling import COMMA, POINT, as_number, decimal_marks, is_missing, is_word, key

_FEWEST_ROWS_TO_REPEAT = 6

Row = list[str]


class Header(NamedTuple):
    names: tuple[str, ...]
    """These are empty strings if the table has no header."""
    start: int
    """The index of the first row of data."""


def find_header(rows: list[Row], known: Columns | None) -> Header:
    """Titles, a header and a row of units may stand above the data. `rows` has at least one filled cell."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    width = max(map(_filled_width, body))
    numeric = {place for place in range(width) if _is_numeric(_cells_at(body, place))}

    above = []
    while len(filled) > 1 and _is_above_data(rows[filled[0]], width, numeric):
        above.append(rows[filled.pop(0)])
    # A row that is wider than the data names empty columns at its end, unless it is a wordy title above a narrower one.
    fitting = [row for row in above if _filled_width(row) == width] or above
    header = max(fitting, key=lambda row: len(set(filter(None, row))), default=[])
    if 2 * sum(map(bool, header)) <= width and not _lacks_first_name(header, width):
        header = []
    if not header and _could_be_names(rows[filled[0]], [rows[index] for index in filled[1:]], known):
        header = rows[filled.pop(0)]
    if _lacks_first_name(header, width):
        header = ["", *header]
    names = (header + [""] * width)[: max(width, _filled_width(header))]
    return Header(tuple(names), filled[0] if filled else len(rows))


def _filled_width(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _cells_at(rows: list[Row], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and not is_missing(row[place])]


def _is_numeric(cells: list[str]) -> bool:
    last = cells[-_FEWEST_ROWS_TO_REPEAT:]
    return 2 * sum(map(is_word, last)) < len(last)


def _lacks_first_name(header: Row, width: int) -> bool:
    """R writes no name above the column that numbers the rows."""
    return 1 < len(header) == width - 1 and all(header)


def _is_above_data(row: Row, width: int, numeric: set[int]) -> bool:
    cells = {place: cell for place, cell in enumerate(row) if not is_missing(cell)}
    words = {place for place, cell in cells.items() if is_word(cell)}
    if 2 * len(words & numeric) > len(cells.keys() & numeric):
        return True
    is_sparse = 2 * sum(map(bool, row)) <= width
    if words == cells.keys() and is_sparse and (numeric or _filled_width(row) == 1):
        return True
    # A line such as "Rows: ,150" has a number, but too few cells for a row.
    return 0 in words and (2 * len(row) <= width or (len(row) < width and 0 in numeric))


def _could_be_names(first: Row, others: list[Row], known: Columns | None) -> bool:
    """Decides for a first row that has words only where the other rows have words too."""
    if known:
        names = {key(name) for name in known.names if name}
        return 2 * len(names & set(map(key, first))) > min(len(first), len(known.features))
    numbers = [as_number(cell, POINT if POINT in marks else COMMA) for cell in first if (marks := decimal_marks(cell))]
    if len(numbers) > 2 and numbers[0] in (0, 1) and all(b == a + 1 for a, b in pairwise(numbers)):
        return True
    if len(others) < _FEWEST_ROWS_TO_REPEAT:
        return not others and not numbers
    # In a column whose values repeat, a name is a word that no other row has.
    columns = {place: set(_cells_at(others, place)) for place, cell in enumerate(first) if is_word(cell)}
    repeating = [place for place, values in columns.items() if 3 * len(values) <= len(others)]
    lone = [first[place] for place in repeating if first[place] not in columns[place]]
    are_wavelengths = len(numbers) > 2 and all(a < b for a, b in pairwise(numbers))
    if are_wavelengths or not numbers:
        return 2 * len(lone) > len(repeating)
    return any(map(is_label_name, lone))
