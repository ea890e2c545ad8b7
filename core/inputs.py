"""How tables and float arrays become the uint8 values that a network takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput

_SAMPLES_AT_ONCE = 1024


@dataclass(frozen=True)
class InputMap:
    """A value `x` of channel `c` becomes `clip(round((x - low[c]) / step[c]), 0, 255)`, in float64, ties to even."""

    low: tuple[float, ...]
    step: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.low) != len(self.step) or not np.isfinite([self.low, self.step]).all() or min(self.step) <= 0:
            raise BadInput("an input map needs a finite offset and a positive step for each channel")

    def encode(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """The channels are the last axis."""
        if not np.isfinite(values).all():
            raise BadInput("the inputs hold values that are not finite; replace or remove those")
        codes, low, step = np.empty(values.shape, np.uint8), np.array(self.low), np.array(self.step)
        for start in range(0, len(values), _SAMPLES_AT_ONCE):
            part = slice(start, start + _SAMPLES_AT_ONCE)
            codes[part] = np.rint((values[part] - low) / step).clip(0, 255)
        return codes

    def decode(self, codes: NDArray[np.uint8]) -> NDArray[np.float64]:
        return codes.astype(np.float64) * np.array(self.step) + np.array(self.low)


@dataclass(frozen=True)
class Columns:
    """The layout of the table that a model was trained on, by which later tables are read."""

    names: tuple[str, ...]
    """Empty strings where the table had no header."""
    label: int
    """-1 where it had none."""
    features: tuple[int, ...]
    """Like `label`, positions from 0."""

    def __post_init__(self) -> None:
        if not self.features or not {*self.features, max(0, self.label)} <= set(range(len(self.names))):
            raise BadInput("a table needs features, and each of them and its class must be one of its columns")
