"""How the user's values become a network's input.

It takes two steps. `scaled` brings a channel's usual range to 0 to 255, and that is what the float network reads.
`rounded` turns the result into the codes that the integer network reads.
"""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .columns import Columns
from .errors import BadInput

NARROW_BITS = 8
MAX_INPUT_BITS = 16
FULL_SCALE = 255
"""The top of the scaled range, however many bits the codes have."""
_FARTHEST = 1e30  # keeps a wild value finite in float32
_VALUES_AT_ONCE = 1 << 20  # bounds the memory that float64 intermediates take

Codes = NDArray[np.unsignedinteger]
"""The integer network's input: samples, rows, columns, channels. It is uint8, or uint16 above 8 bits."""
Scaled = NDArray[Any]
"""The float network's input, laid out like `Codes`. Pixels stay uint8, and all else is float32."""


@dataclass(frozen=True)
class UsualValues:
    """Rounded bounds for each channel, by which a file in other units is recognised.

    A sample's size is the largest magnitude among its values. Pixels count from 0 to 255.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    """Nearly all values of every class lie well within `low` and `high`."""
    tiny: tuple[float, ...]
    """Nearly all samples of every class are far larger than this."""
    small: tuple[float, ...]
    """Half of every class's samples are at least twice as large as this."""

    def __post_init__(self) -> None:
        if not len(self.low) == len(self.high) == len(self.tiny) == len(self.small):
            raise BadInput("the usual values need all of their bounds for each channel")


@dataclass(frozen=True, kw_only=True)
class Encoding(ABC):
    """Arrays have their channels on the last axis."""

    bits: int = NARROW_BITS
    """The width of a code. Bits past the eighth are fractions of the scaled value."""
    columns: Columns | None = None
    usual: UsualValues | None = None

    kind: ClassVar[str]

    @abstractmethod
    def scaled(self, values: NDArray[Any]) -> Scaled: ...

    @abstractmethod
    def decode(self, codes: Codes) -> NDArray[Any]:
        """The value in the user's units that each code stands for."""

    def scales_like(self, other: Encoding) -> bool:
        """Whether both give the float network the same input."""
        return self.kind == other.kind

    @property
    def code_type(self) -> type[np.unsignedinteger]:
        return np.uint8 if self.bits == NARROW_BITS else np.uint16

    @property
    def codes_per_unit(self) -> int:
        """How many codes lie in one unit of the scaled input."""
        return 1 << self.bits - NARROW_BITS

    def rounded(self, scaled: Scaled) -> Codes:
        if scaled.dtype == np.uint8 and self.bits == NARROW_BITS:
            return scaled
        codes = scaled * np.float32(self.codes_per_unit)
        return np.rint(codes, out=codes).clip(0, (1 << self.bits) - 1, out=codes).astype(self.code_type)

    def encode(self, values: NDArray[Any]) -> Codes:
        return self.rounded(self.scaled(values))


@dataclass(frozen=True, kw_only=True)
class Pixels(Encoding):
    """A pixel's code is its value from 0 to 255. Fractions from 0 to 1 are multiplied by 255 first."""

    full_scale: int | None = None
    """White in the training data: 1 or 255. It settles what an array of nothing but 0 and 1 means.

    Formats 1 and 2 do not store it. For their models, a float 1 is white and an integer 1 is nearly black.
    """

    kind: ClassVar[str] = "pixels"

    def __post_init__(self) -> None:
        if self.bits != NARROW_BITS or self.full_scale not in (None, 1, FULL_SCALE):
            raise BadInput(f"pixels have {NARROW_BITS} bits, and a full scale of 1 or {FULL_SCALE}")

    def scaled(self, values: NDArray[Any]) -> Scaled:
        if not values.size or (values.dtype == np.uint8 and self.full_scale != 1):
            return values.astype(np.uint8, copy=False)
        if not are_pixels(values):
            raise BadInput(
                f"the model takes pixels, as whole numbers from 0 to {FULL_SCALE} or fractions from 0 to 1, and these "
                f"are other values from {values.min():g} to {values.max():g}; convert them"
            )
        one_is_white = self.full_scale == 1 if self.full_scale else values.dtype.kind in "bf"
        if values.max() <= 1 and (one_is_white or not _are_whole(values)):
            values = np.rint(values * np.float32(FULL_SCALE))
        return np.ascontiguousarray(values, np.uint8)

    def decode(self, codes: Codes) -> NDArray[Any]:
        return codes


@dataclass(frozen=True)
class Numbers(Encoding):
    """A value `x` of channel `c` has the code `clip(round((x - low[c]) / step[c]), 0, 2**bits - 1)`.

    That is worked out in float64, with ties going to the even code.
    """

    low: tuple[float, ...]
    step: tuple[float, ...]
    saturates: bool = True
    """Whether the float network's input is clipped too. An imported model's is not, since its own never was."""
    fill: tuple[float, ...] = ()
    """For each feature, the value that stands in for NaN, which is what an empty cell is read as."""

    kind: ClassVar[str] = "numbers"

    def __post_init__(self) -> None:
        if not 0 < len(self.low) == len(self.step) or not np.isfinite([self.low, self.step]).all():
            raise BadInput("an encoding needs a finite offset and step for each channel")
        if len(self.fill) not in (0, len(self.low)) or not np.isfinite(self.fill).all():
            raise BadInput("an encoding needs a finite value to fill in for each channel, or for none")
        if min(self.step) <= 0 or not NARROW_BITS <= self.bits <= MAX_INPUT_BITS:
            raise BadInput(f"an encoding needs positive steps, and {NARROW_BITS} to {MAX_INPUT_BITS} bits")

    @property
    def unit(self) -> NDArray[np.float64]:
        """What one unit of the scaled input is in the user's units, for each channel."""
        return np.array(self.step) * self.codes_per_unit

    def scales_like(self, other: Encoding) -> bool:
        return isinstance(other, Numbers) and self.low == other.low and np.array_equal(self.unit, other.unit)

    def describe(self) -> dict[str, Any]:
        """What an export's user needs to work out the codes, as plain values."""
        highest = (1 << self.bits) - 1
        rule = f"clip(round((x - low[channel]) / step[channel]), 0, {highest}), in float64 with ties to even"
        if self.fill:
            rule += "; an empty cell is NaN, and counts as fill[channel]"
        inputs = {"inputs": self.columns.describe_inputs()} if self.columns else {}
        return {"rule": rule} | inputs | asdict(self)

    def with_bits(self, bits: int) -> Numbers:
        """The same scaling with finer or coarser codes, so the float network stays as it is."""
        return replace(self, bits=bits, step=tuple(np.ldexp(self.step, self.bits - bits).tolist()))

    def scaled(self, values: NDArray[Any]) -> Scaled:
        result = np.empty(values.shape, np.float32)
        count = max(1, _VALUES_AT_ONCE // max(1, values[:1].size))
        for start in range(0, len(values), count):
            result[start : start + count] = self._scaled_part(values[start : start + count])
        return result

    def decode(self, codes: Codes) -> NDArray[np.float64]:
        return codes.astype(np.float64) * np.array(self.step) + np.array(self.low)

    def _scaled_part(self, values: NDArray[Any]) -> NDArray[np.float32]:
        if self.fill:
            values = np.where(np.isnan(values), np.array(self.fill), values)
        if not np.isfinite(values).all():
            raise BadInput("the inputs hold values that are not finite; replace or remove those")
        exact = (values - np.array(self.low)) / self.unit
        limits = (0, FULL_SCALE + 1) if self.saturates else (-_FARTHEST, _FARTHEST)
        narrow = exact.clip(*limits, out=exact).astype(np.float32)
        # float32 can land on a tie between two codes that the exact value only lies near. One step back towards that
        # value keeps the code as float64 gives it, at every width.
        finest_ties = narrow * np.float32(2 << MAX_INPUT_BITS - NARROW_BITS)
        moved = np.nonzero((finest_ties == np.rint(finest_ties)) & (narrow != exact))
        towards = np.where(exact[moved] > narrow[moved], np.float32(np.inf), np.float32(-np.inf))
        narrow[moved] = np.nextafter(narrow[moved], towards)
        return narrow


def are_pixels(values: NDArray[Any]) -> bool:
    """Whether all are whole numbers from 0 to 255, or all lie from 0 to 1."""
    if values.dtype.kind not in "biuf" or not values.min() >= 0:
        return False
    highest = values.max()
    return bool(highest <= 1 or (highest <= FULL_SCALE and _are_whole(values)))


def _are_whole(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())


PIXELS = Pixels()
ENCODINGS: dict[str, type[Encoding]] = {kind.kind: kind for kind in (Pixels, Numbers)}
