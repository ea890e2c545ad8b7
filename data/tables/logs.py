"""A CSV file in which each row is one step of a recording, and each feature a channel."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from numpy.typing import NDArray

from ...core.columns import Columns
from ...core.errors import BadInput
from ...core.tasks import Regress
from ..arrays import Wanted
from ..choice import DataChoice
from ..labels import TaskChoice, are_values
from ..signals.recording import Recording, runs
from ..source import Source
from .choice import DECIMAL_MARKS
from .column import Column
from .features import Unfit, is_steady_clock, unfit
from .grid import read_grid
from .label import named_labels
from .names import is_identifier_name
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
        roles = _new_roles(grid.columns, chosen, choice.task, has_labels)
    table = table_of(grid, roles, choice.task, known, takes_text=not wanted)
    source, kept = labelled_rows(table, choice.task, wanted)

    used = {*roles.features, *roles.labels}
    breaks = np.r_[False, ~kept[:-1]]
    for column in grid.columns:
        if column not in used:
            with suppress(BadInput):  # A stray word among numbers does no harm in a column that is left out.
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


def _new_roles(columns: list[Column], chosen: Chosen, task: TaskChoice, has_labels: bool) -> Roles:
    """A name is no channel, nor is a column that is constant in each recording. It would only tell those apart."""
    reasons = {}
    if not has_labels:
        reasons = {column: "it is named like a label" for column in named_labels(columns) if key(column.name) != "y"}
        reasons |= {column: "it holds text" for column in columns if not column.is_numeric}
        reasons = {column: why for column, why in reasons.items() if column not in chosen.kept}
        chosen = replace(chosen, labels=[])
    roles = new_roles([column for column in columns if column not in reasons], chosen, task, None)
    undecided = [column for column in roles.features if column not in chosen.kept]
    steady = _steady(roles, task)
    if len(steady) < len(roles.features):
        reasons |= {column: why for column, why in steady.items() if column in undecided}
    reasons |= {column: str(Unfit.IDENTIFIER) for column in undecided if is_identifier_name(column.name)}
    features = [column for column in roles.features if column not in reasons]
    return replace(roles, features=features, reasons=roles.reasons | reasons)


def _steady(roles: Roles, task: TaskChoice) -> dict[Column, str]:
    """The features that do not move within a run of one class, and how to say so."""
    steady = {}
    if len(roles.labels) == 1 and task.kind != Regress.kind:
        goes_on = np.diff(roles.labels[0].spellings.of_row) == 0
        if _LONGEST_PAUSE * np.count_nonzero(~goes_on) < len(goes_on):
            steps = {
                column: np.diff(column.numbers if column.is_numeric else column.spellings.of_row)
                for column in roles.features
            }
            steady = {column: "it changes only with the class" for column in steps if not steps[column][goes_on].any()}
    return steady | {column: "it never changes" for column in roles.features if column.distinct == 1}


def _breaks(column: Column) -> NDArray[np.bool_] | bool:
    """Between which rows this column shows a new recording: a clock jumps, or a name such as the subject's changes."""
    kind = unfit(column)
    if kind == Unfit.TIME:
        return _jumps(abs(np.diff(_times(column))))
    if kind == Unfit.IDENTIFIER or is_identifier_name(column.name):
        return _LONGEST_PAUSE * column.distinct < len(column.cells) and np.diff(column.spellings.of_row) != 0
    if kind == Unfit.COUNTER or is_steady_clock(column):
        return _jumps(np.diff(column.numbers))  # A packet's number may start again in the middle of a recording.
    return False


def _times(column: Column) -> NDArray[np.float64]:
    """Text that is no ISO 8601 time is NaN."""
    if column.is_numeric:
        return column.numbers
    moments = pandas.to_datetime(column.cells, format="ISO8601", errors="coerce", utc=True)
    return (
        np.asarray((moments - moments.min()).total_seconds())
        if moments.notna().any()
        else np.full(len(moments), np.nan)
    )


def _jumps(steps: NDArray[np.float64]) -> NDArray[np.bool_] | bool:
    """A coarse clock stands still for some rows, so only its moves set the usual step."""
    moves = steps[steps > 0]
    return bool(len(moves)) and steps > _LONGEST_PAUSE * np.median(moves)
