"""The role of each column: label, feature, group, or left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.columns import Columns
from ...core.errors import BadInput
from ..labels import TaskChoice
from . import names
from .choice import ColumnChoice, ColumnName
from .column import Column
from .features import Unfit, could_be_clock, is_steady_clock, unfit
from .label import find_label, named_labels
from .spelling import key

_FEWEST_GROUPS = 10  # with fewer, holding out whole groups is the user's decision
_LISTED_NAMES = 20
_MOST_CLASSES = 20  # more different numbers are treated as values
_LABEL_IN_RUNS = 0.25  # neighbours' labels differ at most this share of what those of any two rows do


@dataclass(frozen=True)
class Roles:
    labels: list[Column]
    features: list[Column]
    group: Column | None
    reasons: dict[Column, str] = field(default_factory=dict)
    """Why columns were left out."""


@dataclass(frozen=True)
class Chosen:
    """The columns that the user's options name."""

    labels: list[Column] | None
    """This is None if the user left it open, and empty if the table has no label."""
    ignored: list[Column]
    kept: list[Column]
    group: Column | None


def chosen_columns(columns: Sequence[Column], choice: ColumnChoice) -> Chosen:
    def each(given: Sequence[ColumnName], option: str) -> list[Column]:
        return list(dict.fromkeys(column for name in given for column in _named(columns, name, option)))

    labels = [] if choice.has_no_label else each(choice.labels, "--label-column") or None
    groups = each([] if choice.group is None else [choice.group], "--group-column")
    if len(groups) > 1:
        raise BadInput("--group-column takes one column")
    ignored = each(choice.ignored, "--ignore-column")
    return Chosen(labels, ignored, each(choice.kept, "--keep-column"), groups[0] if groups else None)


def _named(columns: Sequence[Column], name: ColumnName, option: str) -> list[Column]:
    """Commas separate several columns, unless one column has that very name."""
    text = key(str(name))
    if text.isdecimal() and 1 <= int(text) <= len(columns):
        return [columns[int(text) - 1]]
    matches = [column for column in columns if text and key(column.name) == text]
    if len(matches) == 1:
        return matches
    if "," in text:
        return [column for part in text.split(",") for column in _named(columns, part, option)]
    listed = ", ".join(column.name for column in columns[:_LISTED_NAMES] if column.name)
    raise BadInput(
        f"{option} {name} is not one column of {columns[0].sheet.path}; give a number from 1 to {len(columns)}"
        + (f", or one of {listed}" if listed else "")
    )


def new_roles(columns: Sequence[Column], chosen: Chosen, task: TaskChoice, width: int | None) -> Roles:
    """For a table that no model has been trained on. `width` is how many inputs a model takes, if there is one."""
    reasons = dict.fromkeys(chosen.ignored, "--ignore-column names it")
    if chosen.group and chosen.group not in chosen.kept:
        reasons[chosen.group] = "it groups the rows"
    free = [column for column in columns if column not in reasons]
    labels = _labels(free, chosen, task, width) if chosen.labels is None else chosen.labels
    features = [column for column in free if column not in labels]

    found: dict[Column, Unfit] = {}
    if len(features) != width:
        found = {column: reason for column in features if column not in chosen.kept and (reason := unfit(column))}
        for column in [column for column in features if column not in chosen.kept]:
            if any(_repeats(column, label) for label in labels):
                reasons[column] = "it repeats the label"
            elif len(features) > 1 and column not in found and could_be_clock(column):
                _require_mixed_labels(column, labels)
                if is_steady_clock(column):
                    found[column] = Unfit.COUNTER
    reasons = {column: str(reason) for column, reason in found.items()} | reasons
    group = chosen.group or next((column for column in found if _groups_rows(column, reasons[column])), None)
    return Roles(labels, [column for column in features if column not in reasons], group, reasons)


def _labels(columns: list[Column], chosen: Chosen, task: TaskChoice, width: int | None) -> list[Column]:
    if width is not None and not any(names.is_sure_label_name(column.name) for column in columns):
        if len(columns) == width:
            return []
        features = [column for column in columns if column in chosen.kept or not unfit(column)]
        if len(features) == width and not named_labels(columns) and not features[-1].is_whole:
            return []
    candidates = [column for column in columns if column not in chosen.kept]
    label = find_label(candidates, task, has_model=width is not None) if candidates else None
    return [label] if label else []


def _repeats(column: Column, label: Column) -> bool:
    if names.names_the_same(column.name, label.name):
        return True
    if not names.hints_at(column.name, label.name) or column.distinct != label.distinct:
        return False
    own = column.spellings
    pairs = label.spellings.of_row * len(own.values) + own.of_row
    return 2 * column.distinct <= len(pairs) and len(np.unique(pairs)) == len(own.values)


def _require_mixed_labels(column: Column, labels: list[Column]) -> None:
    """Where the labels follow the rows too, a clock would give them away, and a swept setting would explain them."""
    if any(_follows(label, column) for label in labels):
        number = column.position + 1
        raise BadInput(
            f"the rows of {column.sheet.path} are in the order of {column.title}, and so are the labels. If it is a "
            f"time or a counter, add --ignore-column {number}; if it names recordings or batches, --group-column "
            f"{number}; if it is a feature, --keep-column {number}"
        )


def _follows(label: Column, clock: Column) -> bool:
    """Whether the label changes slowly from row to row, or for classes less often than the clock does."""
    if label.is_numeric and label.distinct > _MOST_CLASSES:
        return bool(np.square(np.diff(label.filled)).mean() < _LABEL_IN_RUNS * 2 * label.filled.var())
    classes = label.spellings.of_row
    by_chance = len(classes) * (1 - np.square(np.bincount(classes) / len(classes)).sum())
    return bool((classes[1:] != classes[:-1]).sum() < min(_LABEL_IN_RUNS * by_chance, clock.distinct))


def _groups_rows(column: Column, reason: str) -> bool:
    """Whether it names something like a patient, who has several rows."""
    is_named = reason == Unfit.IDENTIFIER and names.is_identifier_name(column.name)
    return is_named and _FEWEST_GROUPS <= column.distinct <= len(column.cells) / 2


def known_roles(columns: Sequence[Column], chosen: Chosen, known: Columns) -> Roles:
    """For a model's own layout. Columns are found by name where both tables have names, and else by position."""
    found = _by_name(columns, known) or _by_position(columns, chosen, known)
    features = [found[position] for position in known.features]
    if needed := next((column for column in features if column in (*chosen.ignored, *(chosen.labels or ()))), None):
        raise BadInput(f"the model takes {needed.title} as a feature, so it can be neither ignored nor the label")
    labels = chosen.labels
    if labels is None:
        labels = [found[position] for position in known.labels if position in found]
        labels = labels if len(labels) == len(known.labels) else []
    group = chosen.group or (None if known.group is None else found.get(known.group))
    unused = [column for column in columns if column not in {*features, *labels}]
    return Roles(labels, features, group, dict.fromkeys(unused, "the model does not take it"))


def _by_name(columns: Sequence[Column], known: Columns) -> dict[int, Column] | None:
    ours = [names.words_of(column.name) or key(column.name) for column in columns]
    theirs = [names.words_of(name) or key(name) for name in known.names]
    if not any(ours) or not any(theirs):
        return None
    if ours == theirs:
        return dict(enumerate(columns))
    found = {position: columns[ours.index(name)] for position, name in enumerate(theirs) if ours.count(name) == 1}
    exact = {column.name: column for column in columns}
    if len(exact) == len(columns):
        found |= {position: exact[name] for position, name in enumerate(known.names) if name in exact}
    if missing := [known.names[position] for position in known.features if position not in found]:
        raise BadInput(
            f"{columns[0].sheet.path} needs exactly one column {missing[0]!r}, which the model was trained with"
        )
    return found


def _by_position(columns: Sequence[Column], chosen: Chosen, known: Columns) -> dict[int, Column]:
    rest = [column for column in columns if column not in (*chosen.ignored, *(chosen.labels or ()), chosen.group)]
    if len(rest) == len(known.features):
        return dict(zip(known.features, rest, strict=True))
    if len(columns) == len(known.names):
        return dict(enumerate(columns))
    if len(rest) == len(known.names):
        return dict(enumerate(rest))
    raise BadInput(
        f"{columns[0].sheet.path} has {len(columns)} columns; give the {len(known.names)} that the model was trained "
        f"on, or only its {len(known.features)} features"
    )
