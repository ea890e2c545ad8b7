"""What was read, so that the user can see at once whether it is what they meant."""

from dataclasses import asdict, dataclass
from typing import Any

_LISTED = 12


@dataclass(frozen=True)
class LeftOut:
    what: str
    why: str


@dataclass(frozen=True, kw_only=True)
class DataRead:
    label: str | None
    """Where the labels came from. It is None if the data has none."""
    classes: dict[str, int]
    """How many samples each class has. It is empty for values to predict."""
    normal: str | None = None
    """The class that an anomaly detector takes for normal."""
    shape: tuple[int, int, int]
    """A sample's rows, columns and channels."""
    size: int
    """How many values a sample has."""
    samples: int
    split: dict[str, int]
    """How many of the samples are in `train`, `validation` and `test`."""
    kept_together: tuple[str, ...] = ()
    """What stayed on one side of the split."""
    test_copies: int = 0
    """How many samples of the user's own test part are among their other samples too."""
    left_out: tuple[LeftOut, ...] = ()
    windows: str | None = None
    """How recordings were cut, in words."""

    def plain(self) -> dict[str, Any]:
        """As JSON has it."""
        lists = {
            "shape": list(self.shape),
            "kept_together": list(self.kept_together),
            "left_out": list(map(asdict, self.left_out)),
        }
        absent = [key for key in ("normal", "windows") if getattr(self, key) is None]
        return {key: value for key, value in (asdict(self) | lists).items() if key not in absent}

    def lines(self) -> list[str]:
        rows, columns, channels = self.shape
        samples = f"{counted(self.samples, 'sample')} of {rows}x{columns}x{channels} ({self.size:,} values)"
        if self.size == channels:
            samples = f"{counted(self.samples, 'sample')} of {counted(self.size, 'value')}"
        elif rows == 1:
            samples = f"{counted(self.samples, 'window')} of {columns:,} steps in {counted(channels, 'channel')}"
        parts = ", ".join(f"{count:,} {part}" for part, count in self.split.items())
        lines = [f"Read {samples}: {parts}"]
        if self.windows:
            lines.append(f"Windows: {self.windows}")
        label = f"Label: {self.label or 'none'}"
        if self.classes:
            counts = [f"{name} ({count:,})" for name, count in self.classes.items()]
            label += f", with the classes {_listed(counts, ', ')}"
        if self.normal:
            label += f", of which {self.normal} is normal"
        lines.append(label)
        if self.kept_together:
            lines.append(f"Kept on one side of the split: {', '.join(self.kept_together)}")
        if self.test_copies:
            lines.append(f"The test part flatters a model: {self.test_copies:,} of its samples are in the other parts")
        if self.left_out:
            lines.append(f"Left out: {_listed([f'{each.what}: {each.why}' for each in self.left_out], '; ')}")
        return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _listed(entries: list[str], separator: str) -> str:
    rest = [f"and {len(entries) - _LISTED:,} more"] if len(entries) > _LISTED else []
    return separator.join(entries[:_LISTED] + rest)
