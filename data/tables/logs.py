"""A CSV file in which each row is one step of a recording, and each feature a channel."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.columns import Columns
from ..arrays import Wanted
from ..choice import DataChoice
from ..labels import are_values
from ..signals.recording import Recording, runs
from ..source import Source
from .choice import DECIMAL_MARKS
from .column import Column
from .features import Unfit, unfit
from .grid import read_grid
from .reader import labelled_rows, table_of
from .roles import Chosen, Roles, chosen_columns, known_roles, new_roles
from .spelling import key

_LONGEST_PAUSE = 50  # in usual steps of the clock; a logger that writes in bursts stays below it


class Log(NamedTuple):
    recordings: list[Recording]
    table: Source
    """The rows as a table has them, with what is known of their columns."""


def read_log(path: Path, choice: DataChoice, wanted: Wanted | None, known: Columns | None, has_labels: bool) -> Log:
    """`known` is the layout of the model or of another file. Without `has_labels`, no column is the label."""
    decimal = choice.columns.decimal
    grid = read_grid(path, decimal and DECIMAL_MARKS[decimal], known)
    chosen = chosen_columns(grid.columns, choice.columns)
    if known:
        roles = known_roles(grid.columns, chosen, known)
        roles = roles if has_labels else replace(roles, labels=[])
    else:
        roles = (
            new_roles(grid.columns, chosen, choice.task, None)
            if has_labels
            else _channels(grid.columns, chosen, choice)
        )
    table = table_of(grid, roles, choice.task, known, takes_text=not wanted)
    source, kept = labelled_rows(table, choice.task, wanted)

    used = {*roles.features, *roles.labels}
    breaks = np.r_[False, ~kept[:-1]]
    for column in grid.columns:
        if column not in used:
            breaks[1:] |= _breaks(column)
    groups = None
    if roles.group:
        values, of_row = roles.group.spellings
        groups = np.array(list(map(key, values)))[of_row[kept]]
    labels = source.y_train
    are_targets = labels is not None and are_values(labels, choice.task)
    rows = grid.sheet.rows[kept]
    return Log(
        runs(str(path), source.x_train, labels, are_targets, groups=groups, breaks=breaks[kept], rows=rows), source
    )


def _channels(columns: list[Column], chosen: Chosen, choice: DataChoice) -> Roles:
    """In a file of one class, text or a constant would only say what that class is."""
    reasons = {column: "it holds text" for column in columns if not column.is_numeric}
    numbers = [column for column in columns if column.is_numeric and not unfit(column)]
    if any(column.distinct > 1 for column in numbers):
        reasons |= {column: "it never changes" for column in numbers if column.distinct == 1}
    reasons = {column: why for column, why in reasons.items() if column not in chosen.kept}
    roles = new_roles([each for each in columns if each not in reasons], replace(chosen, labels=[]), choice.task, None)
    return replace(roles, reasons=roles.reasons | reasons)


def _breaks(column: Column) -> NDArray[np.bool_] | bool:
    """Between which rows this column shows a new recording: a clock jumps, or a name such as the subject's changes."""
    kind = unfit(column)
    if kind == Unfit.IDENTIFIER and _LONGEST_PAUSE * column.distinct < len(column.cells):
        return np.diff(column.spellings.of_row) != 0
    if kind == Unfit.TIME and column.is_numeric and len(column.filled) > 1:
        usual = np.median(abs(np.diff(column.filled)))
        return bool(usual) and abs(np.diff(column.numbers)) > _LONGEST_PAUSE * usual
    return False
