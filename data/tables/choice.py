"""What the user says about a table. Unlike its neighbours, this module loads without pandas."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.errors import BadInput

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat")
DECIMAL_MARKS = {"point": ".", "comma": ","}
NO_LABEL = "none"
"""With `--label-column none`, every column may be a feature."""

ColumnName = str | int
"""A column's name, or its number from 1."""


@dataclass(frozen=True)
class ColumnChoice:
    label: ColumnName | Sequence[ColumnName] | None = None
    ignored: Sequence[ColumnName] = ()
    kept: Sequence[ColumnName] = ()
    """These are features even if they look like counters, times or identifiers."""
    group: ColumnName | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise BadInput(f"no --decimal {self.decimal!r}; choose {' or '.join(DECIMAL_MARKS)}")

    @property
    def labels(self) -> Sequence[ColumnName]:
        return [self.label] if isinstance(self.label, ColumnName) else self.label or ()

    @property
    def has_no_label(self) -> bool:
        return [str(name).strip().casefold() for name in self.labels] == [NO_LABEL]

    @property
    def is_empty(self) -> bool:
        return not (self.labels or self.ignored or self.kept or self.decimal) and self.group is None
