"""From a CSV file to inputs and labels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.columns import Categories, Columns
from ...core.errors import BadInput
from ...core.network import Integers
from ...core.tasks import Anomaly, Regress
from ..arrays import Wanted, require_size
from ..labels import TaskChoice
from ..source import Source
from ..summary import LeftOut, counted
from .choice import DECIMAL_MARKS, ColumnChoice
from .column import SHARED_ROWS, Column
from .features import categories_of, one_hot
from .grid import Grid, read_grid
from .label import label_cells
from .roles import Roles, chosen_columns, known_roles, new_roles
from .spelling import is_missing, key

_FEWEST_STRANGE_CELLS = 3  # fewer are odd rows, not another way to write the column


class Rows(NamedTuple):
    inputs: NDArray[np.float64]
    """An empty cell is NaN."""
    numbers: Integers
    """Each row's number in the file, from 1."""


class Table(NamedTuple):
    grid: Grid
    roles: Roles
    columns: Columns
    inputs: NDArray[np.float64]

    @property
    def left_out(self) -> list[LeftOut]:
        by_position = sorted(self.roles.reasons.items(), key=lambda entry: entry[0].position)
        return [*(LeftOut(column.title, why) for column, why in by_position), *self.grid.left_out]


def read_rows(path: Path, choice: ColumnChoice, task: TaskChoice, wanted: Wanted) -> Rows:
    """The inputs of every row, whether or not it has a label."""
    table = _table(path, choice, task, wanted)
    return Rows(table.inputs, table.grid.sheet.rows)


def read_table(path: Path, choice: ColumnChoice, task: TaskChoice, wanted: Wanted | None) -> Source:
    return labelled_rows(_table(path, choice, task, wanted), task, wanted)[0]


def labelled_rows(table: Table, task: TaskChoice, wanted: Wanted | None) -> tuple[Source, NDArray[np.bool_]]:
    """The rows that have features and any label that the table has, and which rows those are."""
    path = table.grid.sheet.path
    roles = table.roles
    left_out = table.left_out
    needs_numbers = task.kind == Regress.kind or len(roles.labels) > 1
    if len(roles.labels) > 1 and task.kind not in (None, Regress.kind):
        raise BadInput(f"--task {task.kind} takes one --label-column; several are for --task regress")
    cells = [label_cells(column, needs_numbers, wanted.classes if wanted else ()) for column in roles.labels]
    if wanted and not any(each.is_filled.any() for each in cells):
        cells = []

    kept = np.ones(len(table.inputs), bool)
    has_features = np.any([column.is_filled for column in roles.features], axis=0)
    for passes, lack in [*((each.is_filled, "no label") for each in cells), (has_features, "no features")]:
        if len(failed := table.grid.sheet.rows[kept & ~passes]):
            left_out.append(LeftOut(f"{counted(len(failed), 'row')} from row {failed[0]}", lack))
        kept &= passes
    if not kept.any():
        raise BadInput(f"no row of {path} has both features and a label; fill them in, or see --label-column")
    taken = slice(None) if kept.all() else kept
    labels = np.column_stack([each.values[taken] for each in cells]) if cells else None
    source = Source(
        table.inputs[taken],
        labels,
        columns=table.columns,
        label_names=tuple(column.name for column in roles.labels) if cells else (),
        label_title=", ".join(column.name or column.title for column in roles.labels),
        groups=roles.group and _groups(roles.group)[taken],
        group_title=roles.group.title if roles.group else "",
        left_out=tuple(left_out),
    )
    return source, kept


def _table(path: Path, choice: ColumnChoice, task: TaskChoice, wanted: Wanted | None) -> Table:
    known = wanted and wanted.columns
    width = wanted.shape.size if wanted and wanted.shape else None
    grid = read_grid(path, choice.decimal and DECIMAL_MARKS[choice.decimal], known)
    chosen = chosen_columns(grid.columns, choice)
    roles = known_roles(grid.columns, chosen, known) if known else new_roles(grid.columns, chosen, task, width)
    # A model that was made elsewhere has its own numbers for categories, which we cannot know.
    return table_of(grid, roles, task, known, takes_text=not wanted, width=width)


def table_of(
    grid: Grid, roles: Roles, task: TaskChoice, known: Columns | None, takes_text: bool, width: int | None = None
) -> Table:
    """`width` is how many features a model takes."""
    path = grid.sheet.path
    if not roles.features or (not known and width not in (None, len(roles.features))):
        need = f"the model takes {width}" if width else "a model needs at least one"
        unused = "".join(f"; {column.title} was left out, as {why}" for column, why in list(roles.reasons.items())[:3])
        raise BadInput(
            f"{path} has {counted(len(roles.features), 'feature column')}, and {need}{unused}; "
            "see --ignore-column and --keep-column"
        )
    columns = known or _layout(grid, roles, takes_text)
    categories = [columns.categories_of(position) for position in columns.features]
    require_size(path, len(grid.sheet.rows) * len(columns.input_columns) * np.float64().itemsize)
    inputs = np.empty((len(grid.sheet.rows), len(columns.input_columns)))
    start = 0
    for column, own in zip(roles.features, categories, strict=True):
        if own and known and task.kind != Anomaly.kind:
            _require_known_values(column, own)
        values = one_hot(column, own) if own else column.numbers[:, None]
        inputs[:, start : start + values.shape[1]] = values
        start += values.shape[1]
    return Table(grid, roles, columns, inputs)


def _layout(grid: Grid, roles: Roles, takes_text: bool) -> Columns:
    categories = [categories_of(column) for column in roles.features if takes_text and not column.is_numeric]
    if empty := next((each for each in categories if not each.values), None):
        raise BadInput(
            f"no value in {grid.columns[empty.column].title} of {grid.sheet.path} is shared by {SHARED_ROWS} rows, "
            "so it has no categories; write it as numbers, or leave it out"
        )
    return Columns(
        names=tuple(column.name for column in grid.columns),
        labels=tuple(column.position for column in roles.labels),
        features=tuple(column.position for column in roles.features),
        categories=tuple(categories),
        group=roles.group and roles.group.position,
    )


def _require_known_values(column: Column, categories: Categories) -> None:
    strangers = {value: count for value, count in column.counts.items() if value not in categories.values}
    count = sum(strangers.values())
    if not categories.has_others and count >= _FEWEST_STRANGE_CELLS and 3 * count > column.counts.total():
        raise BadInput(
            f"{column.title} of {column.sheet.path} has values such as {min(strangers)[:40]!r}, which the model has "
            f"never seen; write them as it knows them: {', '.join(categories.values)}"
        )


def _groups(column: Column) -> Integers:
    """A row with an empty cell is a group of its own."""
    values, of_row = column.spellings
    numbers: dict[str, int] = {}
    found = np.array([-1 if is_missing(value) else numbers.setdefault(key(value), len(numbers)) for value in values])
    return np.where(found[of_row] < 0, len(numbers) + np.arange(len(of_row)), found[of_row])
