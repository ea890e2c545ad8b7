"""The clocks that a PLL can make within its datasheet's limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Band(NamedTuple):
    """Frequencies in MHz, both ends included."""

    low: float
    high: float

    def holds(self, mhz: float) -> bool:
        return self.low <= mhz <= self.high


@dataclass(frozen=True)
class Pll:
    """A kind of PLL. Its input is never divided, so `input_mhz` also holds the limits of its phase detector."""

    cell: str
    input_mhz: Band
    multipliers: Sequence[int]
    vco_mhz: Band
    dividers: Sequence[int]
    output_mhz: Band

    def settings(self, input_mhz: float) -> Iterator[PllSetting]:
        """Every legal setting for this oscillator; there is none if the PLL cannot lock to it."""
        if not self.input_mhz.holds(input_mhz):
            return
        for multiply in self.multipliers:
            if self.vco_mhz.holds(input_mhz * multiply):
                settings = (PllSetting(self, input_mhz, multiply, divide) for divide in self.dividers)
                yield from (setting for setting in settings if self.output_mhz.holds(setting.mhz))


@dataclass(frozen=True)
class PllSetting:
    kind: Pll
    input_mhz: float
    multiply: int
    divide: int

    @property
    def mhz(self) -> float:
        return self.input_mhz * self.multiply / self.divide

    @property
    def vco_margin_mhz(self) -> float:
        """How far the VCO runs from the nearer end of its range."""
        vco = self.input_mhz * self.multiply
        return min(vco - self.kind.vco_mhz.low, self.kind.vco_mhz.high - vco)
