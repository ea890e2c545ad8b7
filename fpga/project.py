"""A board's project folder: plain Verilog, constraints and a Makefile, which rebuild without evo-export."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..core.system.templates import render
from ..core.system.tools import WHEELS
from ..rtl.plan.core_plan import Plan
from ..rtl.plan.spram import LOAD_SPRAMS, WEIGHTS_OFFSET
from ..rtl.verilog import DEFAULT_NAME, to_verilog
from ..sim.project import describe_ends
from ..targets.family import Toolchain
from ..targets.pll import Band, PllSetting
from .gateware import Gateware
from .links import Link, Uart
from .microphone import Clocking, Microphone
from .pins import Pinout, pinout
from .programming import FAILURE, TO_FLASH
from .protocol import WireFormat
from .stream_session import microphone_clocking

SOURCES = ("top.v", "pll.v", "evo_link.v", f"{DEFAULT_NAME}.v")
_PLACER_NEEDS = ("msgspec", "numba", "scipy")


@dataclass(frozen=True, eq=False)
class Project:
    plan: Plan
    core_verilog: str
    limit_mhz: float
    """The project's clock is the fastest that the PLL makes up to this."""
    seed: int = 0
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """What the scores mean, from `Model.describe_outputs`. Only the README uses it."""
    microphone: Microphone | None = None
    """Where the samples come from, if not from the host."""

    @property
    def link(self) -> Link:
        return Uart(self.plan.board.baud)

    @property
    def wire_format(self) -> WireFormat:
        return WireFormat(self.plan.network, self.link, bool(self.microphone), self.plan.takes_turns)

    @cached_property
    def weights(self) -> bytes:
        """What the flash holds behind the bitstream: the load image, less the blocks that are not used."""
        return self.plan.load_image().reshape(-1, LOAD_SPRAMS)[:, : self.plan.resources.sprams].astype(">u2").tobytes()

    @cached_property
    def pinout(self) -> Pinout:
        return pinout(self.plan.board, self.link, with_flash=bool(self.weights), microphone=self.microphone)

    @cached_property
    def pll(self) -> PllSetting:
        wanted = Band(self.link.slowest_clock_mhz, self.limit_mhz)
        return self.plan.board.family.fastest_clock(self.pinout.oscillator_mhz, wanted)

    @property
    def clock_hz(self) -> int:
        return round(self.pll.mhz * 1e6)

    @property
    def clocking(self) -> Clocking:
        """The microphone's. It raises `DoesNotFit` if the design cannot keep up with that."""
        return microphone_clocking(self.plan, self.wire_format, self.clock_hz)

    @property
    def toolchain(self) -> Toolchain:
        return self.plan.board.family.toolchain

    @property
    def bitstream(self) -> str:
        return self.toolchain.bitstream

    def render(self, template: str, **more: Any) -> str:
        """Fills in one of the templates that all chip families share."""
        return render(__package__, template, **self._template_values, **more)

    def render_for_family(self, template: str) -> str:
        return self.plan.board.family.render(template, **self._template_values)

    @property
    def _template_values(self) -> dict[str, Any]:
        return {
            "board": self.plan.board,
            "toolchain": self.toolchain,
            "wheels": dict.fromkeys(
                [*map(WHEELS.get, self.toolchain.tools), *(_PLACER_NEEDS if self.toolchain.placer else ())]
            ),
            "link": self.link,
            "microphone": self.microphone,
            "pins": self.pinout.pins,
            "pll": self.pll,
            "sources": SOURCES,
            "core": DEFAULT_NAME,
            "bitstream": self.bitstream,
            "with_flash": bool(self.weights),
            "flash_bytes": WEIGHTS_OFFSET + len(self.weights),
            "weights_offset": WEIGHTS_OFFSET,
            "seed": self.seed % 2**30 + 1,  # nextpnr takes a positive int.
        }

    @cached_property
    def gateware_verilog(self) -> str:
        return to_verilog(Gateware(self.plan, self.link, DEFAULT_NAME, self.clock_hz, self.microphone), "evo_link")

    def write(self, folder: Path) -> None:
        """A file that is there already stays untouched, so that `make` repeats only the steps that must change."""
        for name, contents in self._files().items():
            path = folder / name
            if not path.exists() or path.read_bytes() != contents:
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(contents)

    def _files(self) -> dict[str, bytes]:
        rules = self.render_for_family("rules.mk")
        texts = {
            "README.md": self.render("README.md", ends=describe_ends(self.plan.network, self.outputs)),
            "Makefile": self.render("Makefile", rules=rules, to_flash=TO_FLASH, loader_failure=FAILURE),
            "top.v": self.render("top.v"),
            **{name: self.render_for_family(name) for name in ("pll.v", *self.toolchain.project_files)},
            "evo_link.v": self.gateware_verilog,
            f"{DEFAULT_NAME}.v": self.core_verilog,
        }
        contents = {name: text.encode() for name, text in texts.items()}
        if self.weights:
            contents["weights.bin"] = self.weights
        if placer := self.toolchain.placer:
            sources = (source for source in files(placer).iterdir() if source.name.endswith(".py"))
            contents |= {f"placer/{source.name}": source.read_bytes() for source in sources}
        return contents
