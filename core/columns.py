"""The layout of the table that a model was trained on, by which later tables are read."""

from dataclasses import dataclass

from .errors import BadInput


@dataclass(frozen=True)
class Categories:
    """A text column becomes one input for each value: 1 where the cell has that value, and 0 elsewhere."""

    column: int
    values: tuple[str, ...]
    """These are in lower case, and only those that many rows share."""
    has_others: bool = False
    """Whether the table also had rarer values. Like an empty cell, such a value sets no input."""


@dataclass(frozen=True)
class Columns:
    """A column is given by its position from 0."""

    names: tuple[str, ...]
    """These are empty strings where the table had no header."""
    labels: tuple[int, ...]
    features: tuple[int, ...]
    """The inputs follow this order."""
    categories: tuple[Categories, ...] = ()
    group: int | None = None
    """Rows with the same value in this column stay on one side of a split."""

    def __post_init__(self) -> None:
        used = {*self.features, *self.labels, self.group or 0}
        if not self.features or not used <= set(range(len(self.names))):
            raise BadInput("a table needs features, and each of them and its labels must be one of its columns")
        if not all(each.values and each.column in self.features for each in self.categories):
            raise BadInput("categories need values, and must belong to a feature")

    def categories_of(self, column: int) -> Categories | None:
        return next((each for each in self.categories if each.column == column), None)

    @property
    def input_columns(self) -> list[int]:
        """The column that each input comes from."""
        widths = {each.column: len(each.values) for each in self.categories}
        return [column for column in self.features for _ in range(widths.get(column, 1))]

    def describe_inputs(self) -> list[dict[str, str | int]]:
        """What each input holds, for an export to carry."""
        inputs: list[dict[str, str | int]] = []
        for column in self.features:
            source = {"column": column, "name": self.names[column]}
            if categories := self.categories_of(column):
                holds = "1 if the cell is the category, apart from case, spacing and a full stop at its end; else 0"
                inputs += [source | {"holds": holds, "category": value} for value in categories.values]
            else:
                inputs.append(source | {"holds": "the cell's number"})
        return inputs

    def title(self, column: int) -> str:
        return column_title(column, self.names[column])


def column_title(position: int, name: str) -> str:
    return f"column {position + 1} ({name})" if name else f"column {position + 1}"
