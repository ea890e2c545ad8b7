"""How one cell spells a number, a category or nothing."""

import re
import unicodedata
from collections.abc import Iterable

POINT = "."
COMMA = ","
MISSING = frozenset(("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "-", "--", "."))
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_SYMBOL = re.compile(r"^([-+]?)([$€£¥]) ?(?=.*\d$)|(?<=\d) ?([%$€£¥])$")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, thousands in ((POINT, COMMA), (COMMA, POINT))
}


def cleaned(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def key(cell: str) -> str:
    """Cells with the same key are the same name or category."""
    folded = " ".join(unicodedata.normalize("NFKC", cell).casefold().split())
    return folded.removesuffix(".") or folded


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks under which the cell is a number: none for a word, and both for `974` or `1.011`."""
    digits = _plain(cell)
    return {mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits)}


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not decimal_marks(cell)


def shared_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks under which every cell is a number."""
    return {POINT, COMMA}.intersection(*map(decimal_marks, cells))


def as_number(cell: str, mark: str) -> float:
    thousands = COMMA if mark == POINT else POINT
    return float(_plain(cell).replace(thousands, "").replace(mark, POINT))


def symbol_of(cell: str) -> str:
    """The percent or currency sign with which a spreadsheet has formatted a number. 12% counts as 12."""
    found = _SYMBOL.search(cell)
    return found[2] or found[3] if found else ""


def _plain(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return _SPACED_THOUSANDS.sub("", _SYMBOL.sub(r"\1", cell, count=1))
