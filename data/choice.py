"""Everything that the user can say about how their files are read."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import BadInput
from .arrays import Wanted
from .labels import TaskChoice
from .layout import LayoutChoice
from .tables import ColumnChoice


@dataclass(frozen=True)
class DataChoice:
    columns: ColumnChoice = field(default_factory=ColumnChoice)
    task: TaskChoice = field(default_factory=TaskChoice)
    label_level: int | None = None
    """Which level of folders names the classes, from 1."""
    any_units: bool = False
    """Whether to take values that lie far from those that the model was made with."""
    layout: LayoutChoice = field(default_factory=LayoutChoice)
    divides: bool = True
    """Whether recordings that are too few to split are divided into stretches."""

    def __post_init__(self) -> None:
        if self.label_level is not None and self.label_level < 1:
            raise BadInput("--label-level counts the levels of folders from 1")

    def for_model(self, wanted: Wanted | None) -> DataChoice:
        return replace(self, task=self.task.for_model(wanted and wanted.task))

    def require_no_columns(self, path: Path) -> None:
        if not self.columns.is_empty:
            raise BadInput(
                f"the options for columns are for CSV files, which {path} is not; leave them out. "
                "An .npz file gives its groups as groups_train"
            )
