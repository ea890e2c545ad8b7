"""The boards. Each is a TOML file in this folder, with the fields of `Board`."""

from pathlib import Path

import msgspec

from ...core.errors import BadInput
from ..ecp5 import ECP5
from ..family import Family
from ..ice40 import ICE40
from ..processors import processor_named
from ..resources import Resources
from ..xc7 import XC7

FAMILIES = {family.name: family for family in (ECP5, ICE40, XC7)}


class Board(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    platform: str
    """The board's class in amaranth-boards, as `module.Class`. Its pins come from there."""
    family_name: str = msgspec.field(name="family")
    chip: str
    """The chip as the tools name it: nextpnr's options, or Vivado's part."""
    capacity: Resources
    clock_mhz: float
    """The clock that designs are planned for: one that they seldom miss."""
    faster_clocks: tuple[float, ...] = ()
    """In ascending order. `--rate max` takes the last; a named rate takes one rather than fill the chip."""
    easily_routed_share: float = 1
    """The share of the LUTs above which routing is slow, and the faster clocks are in doubt."""
    programmer: str
    """The board's name in openFPGALoader."""
    needs_flash: bool = False
    """Whether loading a design means writing the flash, and not only the chip's SRAM."""
    flash_bytes: int = 4 << 20
    """The size of that flash, which also holds the weights that the chip cannot."""
    port: str = "/dev/ttyUSB0"
    """Where Linux usually puts the board's UART."""
    baud: int = 3_000_000
    clock_on_pll_pad: bool = False
    """Whether an iCE40's oscillator pin is the PLL's own."""
    held_high: tuple[str, ...] = ()
    """The 3.3 V pins that must not float."""

    def __post_init__(self) -> None:
        if self.family_name not in FAMILIES:
            raise ValueError(f"the family must be one of {', '.join(FAMILIES)}")
        if self.capacity.sprams and not self.needs_flash:
            raise ValueError("SPRAM is filled from the flash, so a board that has it needs needs_flash = true")

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def clocks(self) -> tuple[float, ...]:
        """Every clock that a design may be planned for, slowest first."""
        return self.clock_mhz, *self.faster_clocks


def read_board(path: Path) -> Board:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=Board)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"{path} does not describe a board: {error}") from error


BOARDS = {board.name: board for board in map(read_board, sorted(Path(__file__).parent.glob("*.toml"), reverse=True))}


def board_named(name: str) -> Board:
    if processor_named(name):
        raise BadInput(f"{name} is a processor, which only c, info, search and run take; use `evo-export c`")
    if name.lower() not in BOARDS:
        raise BadInput(f"no board {name!r}; choose one of {', '.join(BOARDS)}")
    return BOARDS[name.lower()]
