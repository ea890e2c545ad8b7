"""The boards, and what the planner and the tools must know of their chips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..core.errors import BadInput

RESOURCE_NAMES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "sprams": "SPRAMs"}


@dataclass(frozen=True)
class Resources:
    luts: int = 0
    dsps: int = 0
    brams: int = 0
    sprams: int = 0
    """The iCE40 UltraPlus's large RAMs, which a bitstream cannot fill."""

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            self.luts + other.luts, self.dsps + other.dsps, self.brams + other.brams, self.sprams + other.sprams
        )

    def __mul__(self, count: int) -> "Resources":
        return Resources(self.luts * count, self.dsps * count, self.brams * count, self.sprams * count)


@dataclass(frozen=True)
class Family:
    name: Literal["ecp5", "ice40", "xc7"]
    bram_shapes: tuple[tuple[int, int], ...]
    """The depths and widths that one block can take."""
    has_lut_ram: bool
    luts_per_flip_flop: float
    """The share of a logic cell that a register with no logic of its own uses up."""
    lut_scale: float
    """Fitted: the cells that the tools use, over the planner's count of them."""
    routable_share: float
    """Of the LUTs."""
    vco_mhz: tuple[float, float]
    pll_dividers: Sequence[int]

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def bram_bits(self) -> int:
        return max(depth * width for depth, width in self.bram_shapes)


_18_KBIT = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_4_KBIT = ((256, 16), (512, 8), (1024, 4), (2048, 2))
ECP5 = Family("ecp5", _18_KBIT, True, 0, 1.07, routable_share=0.75, vco_mhz=(400, 800), pll_dividers=range(1, 129))
ICE40 = Family("ice40", _4_KBIT, False, 1, 0.81, routable_share=0.97, vco_mhz=(533, 1066), pll_dividers=(16, 32, 64))
XC7 = Family("xc7", _18_KBIT, True, 0, 1.02, routable_share=0.75, vco_mhz=(800, 1600), pll_dividers=range(1, 129))


@dataclass(frozen=True)
class Board:
    name: str
    platform: str
    """The board's class in amaranth-boards, as `module.Class`. Its pins come from there."""
    family: Family
    chip: str
    """As the tools name it: nextpnr's options, or Vivado's part."""
    capacity: Resources
    clock_mhz: float
    """The clock that designs are planned for: one that they seldom miss."""
    programmer: str
    """The board's name in openFPGALoader."""
    baud: int = 3_000_000
    faster_clocks: tuple[float, ...] = ()
    """Ascending. `--rate max` tries the last first; a named rate takes one rather than crowd the chip."""
    roomy_share: float = 1
    """Of the LUTs. A design that takes more may keep the router busy for hours."""
    clock_on_pll_pad: bool = False
    """An iCE40's oscillator pin is the PLL's own."""
    held_high: tuple[str, ...] = ()
    """3.3 V pins that must not float."""


BOARDS = {
    board.name: board
    for board in (
        Board(
            name="ulx3s-85f",
            platform="ulx3s.ULX3S_85F_Platform",
            family=ECP5,
            chip="--85k --package CABGA381 --speed 6",
            capacity=Resources(luts=83_640, dsps=156, brams=208),
            clock_mhz=87.5,
            faster_clocks=(90.625, 93.75, 96.875),
            roomy_share=0.5,
            programmer="ulx3s",
            held_high=("L2",),  # the ESP32's GPIO0
        ),
        Board(
            name="icebreaker",
            platform="icebreaker.ICEBreakerPlatform",
            family=ICE40,
            chip="--up5k --package sg48",
            capacity=Resources(luts=5_280, dsps=8, brams=30, sprams=4),
            clock_mhz=45,
            faster_clocks=(48,),
            programmer="ice40_generic",
            clock_on_pll_pad=True,
        ),
        Board(
            name="arty-a7-100",
            platform="arty_a7.ArtyA7_100Platform",
            family=XC7,
            chip="xc7a100tcsg324-1",
            capacity=Resources(luts=63_400, dsps=240, brams=270),
            clock_mhz=100,
            programmer="arty_a7_100t",
        ),
    )
}
DEFAULT_BOARD = "ulx3s-85f"


def board_named(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise BadInput(f"no board {name!r}; choose one of {', '.join(BOARDS)}")
    return BOARDS[name.lower()]
