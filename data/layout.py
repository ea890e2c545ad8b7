"""What the user says about a sample's size and axes, and the arrays laid out that way."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.model import MAX_INPUT_VALUES
from .arrays import Wanted, laid_out, unflattened, unknown_order, with_channels_last
from .pictures import resized
from .signals.rows import channels_by_name
from .source import Source

_LENGTH = re.compile(r"(?P<samples>\d{1,9})|(?P<time>\d{1,6}(\.\d*)?|\.\d+) ?(?P<unit>s|ms)")
_SECONDS = {"s": 1, "ms": 1e-3}


@dataclass(frozen=True)
class LayoutChoice:
    window: int | str | None = None
    hop: int | str | None = None
    """Both are a number of samples or, for sound, a time such as `1s` or `250ms`."""
    channels: str | None = None
    """Whether an array has them `first` or `last`."""
    size: str | None = None
    """A picture's height and width, as `HxW`."""

    def __post_init__(self) -> None:
        if self.channels not in (None, "first", "last"):
            raise BadInput(f"no --channels {self.channels!r}; choose first or last")
        is_for_rows = self.sides and self.sides[0] == 1 and self.window is None
        if self.sides and self.cuts and not is_for_rows:
            raise BadInput("--size is for pictures, and --window and --hop are for recordings; leave one out")

    @property
    def cuts(self) -> bool:
        return self.window is not None or self.hop is not None

    @property
    def sides(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        found = re.fullmatch(r"(\d{1,7}) ?[x\N{MULTIPLICATION SIGN}] ?(\d{1,7})", str(self.size).lower())
        if not found or not 1 < int(found[1]) * int(found[2]) <= MAX_INPUT_VALUES:
            raise BadInput(f"--size takes a height and a width such as 32x48, with 2 to {MAX_INPUT_VALUES:,} pixels")
        return int(found[1]), int(found[2])

    def for_model(self, wanted: Wanted | None) -> Wanted | None:
        """The model's input is settled, so these options can only say how the data comes to it."""
        if wanted is None:
            return None
        if self.sides and wanted.shape and wanted.shape.pixels > 1 and self.sides != wanted.shape[:2]:
            raise BadInput(f"the model takes inputs of {wanted.shape}; leave out --size")
        channels_first = self.channels == "first" if self.channels else wanted.channels_first
        resizes = wanted.resizes or bool(self.sides)
        return replace(wanted, channels_first=channels_first, resizes=resizes, is_order_given=bool(self.channels))


def in_samples(length: int | str | None, option: str, file_rate: int | None = None, rate: int = 1) -> int | None:
    """Sound at `file_rate` is resampled to `rate`, and a plain number counts the samples in its files."""
    if length is None:
        return None
    found = _LENGTH.fullmatch(str(length).strip().lower())
    if not found or (found["time"] and not file_rate):
        raise BadInput(f"{option} takes a number of samples or, for WAV and FLAC files, a time such as 1s or 250ms")
    if found["time"]:
        samples = round(float(found["time"]) * _SECONDS[found["unit"]] * rate)
    else:
        samples = round(int(found["samples"]) * rate / (file_rate or rate))
    if not 1 <= samples <= MAX_INPUT_VALUES:
        raise BadInput(f"{option} must be from 1 to {MAX_INPUT_VALUES:,} samples")
    return samples


def arranged(source: Source, layout: LayoutChoice, wanted: Wanted | None) -> Source:
    """Applies `--channels` and `--size`, or the size that the model was made with. Rows with a hop are signals."""
    if source.is_laid_out:
        return source
    sides = layout.sides
    channels = layout.channels or ("first" if wanted and wanted.channels_first else None)
    _, *lengths = source.x_train.shape
    if wanted and wanted.shape and wanted.shape.pixels > 1:
        if not wanted.resizes:
            return source
        sides = wanted.shape.height, wanted.shape.width
    elif not sides and len(lengths) == 1 and (layout.cuts or layout.channels):
        count, are_first = channels_by_name(source.columns)
        if count in range(2, lengths[0]):
            sides = 1, lengths[0] // count
            channels = "first" if are_first else "last"
    elif len(lengths) == 2 and layout.window is not None:
        channels = channels or ("first" if lengths[0] < lengths[1] else "last")
    elif not sides and not layout.channels:
        return source
    return replace(
        source,
        x_train=_arranged(source.x_train, channels, sides, wanted),
        x_test=None if source.x_test is None else _arranged(source.x_test, channels, sides, wanted),
        is_laid_out=True,
        channels_first=channels == "first",
    )


def _arranged(
    array: NDArray[Any], channels: str | None, sides: tuple[int, int] | None, wanted: Wanted | None
) -> NDArray[Any]:
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3, 4) or not array.size:
        return laid_out(array, "the data", None)  # which says what is wrong
    if array.ndim == 2:
        return _from_rows(array, channels, sides, wanted)
    if sides and sides[0] == 1:
        return _signals(array, channels, sides, wanted)
    if not sides:
        return with_channels_last(array, channels == "first")
    if array.ndim == 3:
        return resized(array[..., None], sides)
    pictures = with_channels_last(array, channels == "first") if channels else laid_out(array, "the data", None)
    return resized(pictures, sides)


def _signals(array: NDArray[Any], channels: str | None, sides: tuple[int, int], wanted: Wanted | None) -> NDArray[Any]:
    """A size of one row names a signal's steps, which are never resized."""
    is_told = channels and not wanted
    signals = with_channels_last(array, channels == "first") if is_told else laid_out(array, "the data", wanted)
    if signals.shape[1:3] != sides:
        raise BadInput(f"the data has no signals of {sides[1]:,} steps; to cut longer ones, use --window and no --size")
    return signals


def _from_rows(
    rows: NDArray[Any], channels: str | None, sides: tuple[int, int] | None, wanted: Wanted | None
) -> NDArray[Any]:
    """Without a size, a row is a signal of one channel."""
    count = rows.shape[1]
    height, width = sides or (1, count)
    shape = Shape(height, width, count // (height * width))
    if shape.size != count:
        raise BadInput(f"a row has {count:,} values, which do not fill {height}x{width} in whole channels; see --size")
    if shape.channels > 1 and not channels and not (wanted and wanted.encoding):
        raise unknown_order(shape)
    return np.ascontiguousarray(unflattened(rows, shape, channels == "first"))
