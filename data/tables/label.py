"""Which column holds the label, and what its cells say. A label is never a guess: in doubt, the user is asked."""

import shlex
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ...core.errors import BadInput
from ...core.tasks import Anomaly, Regress
from ..labels import TaskChoice
from . import names
from .choice import NO_LABEL
from .column import Column
from .features import unfit
from .spelling import is_missing, key

_MOST_NUMBERED_CLASSES = 50  # in a column whose name does not say that it holds classes
_MOST_RIVAL_VALUES = 5  # more different numbers in an inner column are a count or a grade
_FEWEST_LETTERS = 3


class LabelCells(NamedTuple):
    values: NDArray[Any]
    is_filled: NDArray[np.bool_]


def find_label(columns: Sequence[Column], task: TaskChoice, has_model: bool) -> Column | None:
    """Gives None only for an anomaly detector's table, which may hold normal rows alone."""
    named = named_labels(columns)
    candidates = [column for column in columns if column in named or not unfit(column)]
    if not candidates:
        raise BadInput(f"{columns[0].sheet.path} has only counters, times and names; see --keep-column")
    last = candidates[-1]
    hinted = [column for column in candidates[::-1] if names.is_likely_label_name(column.name)]
    if task.kind == Regress.kind:
        values = [column for column in named if column.is_numeric and not _holds_classes(column)]
        if len(values) == 1 and (values[0] is last or names.is_sure_label_name(values[0].name)):
            return values[0]
        is_outranked = not named and hinted and last not in hinted
        if named in ([], [last]) and last.is_numeric and not names.is_attribute_name(last.name) and not is_outranked:
            return last
        _ask(values or [column for column in (*hinted, *candidates[::-1]) if column.is_numeric] or [last], None)

    classes = [column for column in candidates if _holds_classes(column)]
    if task.normal is not None:
        holders = [column for column in classes if key(task.normal) in column.counts]
        if len(holders) == 1 and not holders[0].is_numeric:
            return holders[0]
    rivals = [column for column in classes if _is_rival(column, candidates)]
    # Behind a leading `price`, a few whole numbers are more likely a number of rooms than a label.
    is_outranked = candidates[0] in hinted and last not in hinted and last.is_numeric and last.distinct > 2
    if len(named) == 1 and _is_beyond_doubt(named[0], candidates, rivals):
        if has_model or not named[0].is_numeric or named[0].is_whole:
            return named[0]
    elif not named and rivals == [last] and not names.is_attribute_name(last.name) and not is_outranked:
        return last
    if task.kind == Anomaly.kind and not named and not rivals and task.normal is None:
        return None
    likely = [column for column in named if not column.is_numeric or column.is_whole]
    likely += sorted(
        [column for column in classes if column in (*rivals, *hinted)], key=lambda column: _doubt(column, candidates)
    )
    value = next((column for column in [*named, *hinted, last] if column.is_numeric and column not in likely), None)
    _ask(likely or [last], None if task.kind else value, may_lack_label=has_model or task.kind == Anomaly.kind)


def named_labels(columns: Sequence[Column]) -> list[Column]:
    """The columns whose names are those of labels. Beside an `x`, a `y` is an axis."""
    named = [column for column in columns if names.is_label_name(column.name)]
    if {"x", "z"} & {key(column.name) for column in columns}:
        named = [column for column in named if key(column.name) != "y"]
    if sure := [column for column in named if names.is_sure_label_name(column.name)]:
        return sure
    return named[:1] if all(names.names_the_same(column.name, named[0].name) for column in named) else named


def _holds_classes(column: Column) -> bool:
    if not column.is_numeric:
        return column.distinct > 1
    return column.is_whole and 1 < column.distinct <= min(_MOST_NUMBERED_CLASSES, len(column.filled) // 2)


def _is_rival(column: Column, columns: Sequence[Column]) -> bool:
    """Whether a column of classes could well be the label."""
    return column in (columns[0], columns[-1]) or not column.is_numeric or column.distinct <= _MOST_RIVAL_VALUES


def _is_beyond_doubt(named: Column, columns: Sequence[Column], rivals: Sequence[Column]) -> bool:
    if names.is_sure_label_name(named.name) or named is columns[-1]:
        return True
    others = [rival for rival in rivals if not names.names_the_same(rival.name, named.name)]
    is_first_by_custom = named is columns[0] and key(named.name) in ("class", "y")
    return not others or is_first_by_custom


def _doubt(column: Column, columns: Sequence[Column]) -> tuple[bool, ...]:
    is_hinted = names.is_likely_label_name(column.name)
    return not is_hinted, names.is_attribute_name(column.name), column is not columns[-1], column is not columns[0]


def _ask(likely: Sequence[Column], value: Column | None, may_lack_label: bool = False) -> NoReturn:
    """`value` is a column of measurements that a regressor could predict."""

    def option(column: Column) -> str:
        return f"--label-column {shlex.quote(column.name) if column.name else column.position + 1}"

    ways = [f"If it is {likely[0].title}, add {option(likely[0])}"] if likely[0] is not value else []
    if value:
        ways.append(f"To predict the values of {value.title}, add --task regress {option(value)}")
    if may_lack_label:
        ways.append(f"If there is none, add --label-column {NO_LABEL}")
    raise BadInput(f"cannot tell which column of {likely[0].sheet.path} holds the label. {'. '.join(ways)}")


def label_cells(column: Column, needs_numbers: bool, classes: Collection[str]) -> LabelCells:
    """Each class is named as it is first spelt. `classes` are a model's, which may include a word such as NA."""
    if needs_numbers or column.is_numeric:
        return LabelCells(column.numbers, ~np.isnan(column.numbers))
    values, of_row = column.spellings
    present = {value for value in values if not is_missing(value)}
    letters = {value for value in present if len(value) == 1 and value.islower() and value.upper() in present}
    class_key = str if len(letters) >= _FEWEST_LETTERS else key
    first_spellings = {class_key(value): value for value in reversed(values)}
    named = np.array([first_spellings[class_key(value)] for value in values])
    is_class = np.array([value in present or value in classes or _fits_in(value, present) for value in values])
    return LabelCells(named[of_row], is_class[of_row])


def _fits_in(word: str, classes: Collection[str]) -> bool:
    """Whether a word for a missing value is a class after all, as - is beside +, and NA among EU and AS."""
    if word == "-":
        return "+" in classes
    return key(word) == "na" and len(classes) > 1 and all(len(name) == 2 and name.isalpha() for name in classes)
