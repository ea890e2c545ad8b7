"""Arrays in any usual layout and scale, as the uint8 images that a network takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import FULL_SCALE, Codes, Columns, Encoding, Numbers
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.model import SPLIT_VERSION
from ..core.tasks import Task

MAX_DATA_BYTES = 4_000_000_000
_RANGE_VALUES = 1 << 22
_MOST_SIGNAL_CHANNELS = 16
_STEPS_PER_CHANNEL = 4


@dataclass(frozen=True)
class Wanted:
    """What a model takes."""

    shape: Shape | None
    """None where the model leaves it to the data."""
    channels_first: bool = False
    """Settles an array whose axes could be either way round."""
    encoding: Encoding | None = None
    """Like `task`, this is None while the model is being imported."""
    task: Task | None = None
    sha256: str | None = None
    """The hash of the data that it was made with."""
    split_version: int = SPLIT_VERSION

    @property
    def columns(self) -> Columns | None:
        return self.encoding and self.encoding.columns


def require_size(path: Path, size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise BadInput(f"{path} holds more than {MAX_DATA_BYTES // 10**9} GB of samples; give fewer or smaller ones")


def laid_out(array: NDArray[Any], what: str, wanted: Wanted | None) -> NDArray[Any]:
    """As samples, rows, columns, channels. Without a model, a channel axis has at most 4 entries, last or first."""
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{what} holds {array.dtype}; inputs must be numbers")
    if wanted and wanted.shape and array.size and array.ndim > 1:
        height, width, channels = shape = wanted.shape
        sides = [side for side in array.shape[1:] if side > 1]
        last, first = (sides == [side for side in order if side > 1] for order in (shape, (channels, height, width)))
        if first and (wanted.channels_first or not last):
            return np.moveaxis(array.reshape(-1, channels, height, width), 1, 3)
        if last or (sides == [shape.size] and channels == 1):
            return array.reshape(-1, *shape)
    if array.ndim == 3 and not wanted and _is_signal(array):
        array = (array if array.shape[1] > array.shape[2] else array.swapaxes(1, 2))[:, None]
    elif array.ndim in (2, 3):
        array = array[:, None, None] if array.ndim == 2 else array[..., None]
    elif array.ndim == 4 and array.shape[1] <= 4 < array.shape[3]:
        array = np.moveaxis(array, 1, 3)
    elif array.ndim != 4 or array.shape[3] > 4:
        array = array[:0]
    if not array.size:
        raise BadInput(
            f"{what} needs samples as N x features, as N x H x W, or as N x H x W x C or N x C x H x W with at most 4 "
            "channels"
        )
    return array


def _is_signal(array: NDArray[Any]) -> bool:
    """Whether the shorter of a sample's two axes counts sensors, each of which needs a scale of its own."""
    short, long = sorted(array.shape[1:])
    is_slim = short <= _MOST_SIGNAL_CHANNELS and long >= _STEPS_PER_CHANNEL * short
    return is_slim and array.size > 0 and (array.dtype != np.uint8 or short == 1)


def as_pixels(array: NDArray[Any]) -> Codes | None:
    """Whole numbers from 0 to 255, or floats from 0 to 1; None for anything else."""
    low, high = array.min(), array.max()
    if array.dtype.kind in "bf" and low >= 0 and high <= 1:
        array = np.rint(array * np.float32(255))
    elif not (low >= 0 and high <= 255) or (array.dtype.kind == "f" and (array % 1).any()):
        return None
    return np.ascontiguousarray(array, np.uint8)


def fitted_encoding(array: NDArray[Any], *, is_imported: bool = False, headroom: float = 0) -> Numbers:
    """Each channel's range, less far outliers, and widened on both sides by the share `headroom`."""
    values = array[:: max(1, array.size // _RANGE_VALUES)].reshape(-1, array.shape[3]).astype(np.float64)
    least, lower, upper, most = np.quantile(values, [0, 0.01, 0.99, 1], axis=0)
    margin = np.where(upper > lower, upper - lower, np.inf)
    low, high = np.maximum(least, lower - margin), np.minimum(most, upper + margin)
    low, high = low - headroom * (high - low), high + headroom * (high - low)
    is_map = array.shape[1] * array.shape[2] > 1
    if is_map and is_imported:  # its layers pad with 0, which must then have a code
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    step = np.where(high > low, (high - low) / FULL_SCALE, np.maximum(abs(low), 1))
    low = np.rint(low / step) * step if is_map else low
    return Numbers(tuple(low.tolist()), tuple(step.tolist()), saturates=not is_imported)
