"""The clocks that a board's PLL can make."""

import math
from dataclasses import dataclass

from ..core.errors import DoesNotFit
from ..targets.boards import Board

_FEWEST_CYCLES_PER_BIT = 5  # for the UART to find a bit's middle


@dataclass(frozen=True)
class Pll:
    input_mhz: float
    multiply: int
    divide: int

    @property
    def mhz(self) -> float:
        return self.input_mhz * self.multiply / self.divide


def fastest_clock(board: Board, input_mhz: float, limit_mhz: float) -> Pll:
    low, high = board.family.vco_mhz
    multipliers = range(math.ceil(low / input_mhz), math.floor(high / input_mhz) + 1)
    clocks = [Pll(input_mhz, multiply, divide) for multiply in multipliers for divide in board.family.pll_dividers]
    usable = [pll for pll in clocks if _FEWEST_CYCLES_PER_BIT * board.baud / 1e6 <= pll.mhz <= limit_mhz]
    if not usable:
        raise DoesNotFit(f"the design reaches only {limit_mhz:.1f} MHz, too slow for the link; try a lower --rate")
    return max(usable, key=lambda pll: (pll.mhz, -abs(input_mhz * pll.multiply - (low + high) / 2)))
