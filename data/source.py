"""What every reader gives: arrays as the files hold them, and what the files say about them."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..core.columns import Columns
from .summary import LeftOut


@dataclass(frozen=True, eq=False)
class Source:
    x_train: NDArray[Any]
    y_train: NDArray[Any] | None
    x_test: NDArray[Any] | None = None
    y_test: NDArray[Any] | None = None
    validation_count: int = 0
    """So many of the last training samples are the user's own validation part. There is then a test part too."""
    class_names: tuple[str, ...] = ()
    """The name of each label, where the format numbers its classes."""
    label_names: tuple[str, ...] = ()
    """The names of a table's label columns."""
    label_title: str = "y_train"
    """Where the labels came from, as the user would say it."""
    groups: NDArray[Any] | None = None
    """Training samples with the same value stay on one side of a split."""
    group_title: str = ""
    """Where the groups came from. It is empty if they are recordings."""
    columns: Columns | None = None
    mirror_keeps_label: bool = False
    is_benchmark: bool = False
    """A benchmark's samples are split as they come, so that its figures compare with published ones."""
    has_fixed_units: bool = False
    """An 8-bit image file cannot be in other units, however dark it is."""
    left_out: tuple[LeftOut, ...] = ()
    is_laid_out: bool = False
    """Whether the inputs are samples, rows, columns, channels already."""
    channels_first: bool = False
    """Whether the file had them first, where its shape leaves that open."""
    hop: int | None = None
    """The samples between two windows of a recording."""
    sample_rate: int | None = None
    """The inputs have one only if they are sound."""
    is_divided: bool = False
    """Whether recordings were divided into stretches, as they were too few to split."""
    windows: str | None = None
    """How recordings were cut, in words."""
