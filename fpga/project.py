"""A board's project folder: plain Verilog, constraints and a Makefile, which rebuild without evo-export."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..core.system.templates import render
from ..rtl.loaded import SPRAMS
from ..rtl.sizes import Plan
from ..rtl.verilog import DEFAULT_NAME, to_verilog
from .clocks import Pll, fastest_clock
from .flash import WEIGHTS_OFFSET
from .link import Link
from .pins import Pinout, pinout

SOURCES = ("top.v", "pll.v", "evo_link.v", f"{DEFAULT_NAME}.v")
_FAMILY_FILES = {"ecp5": ("top.lpf",), "ice40": ("top.pcf",), "xc7": ("top.xdc", "build.tcl")}


@dataclass(frozen=True, eq=False)
class Project:
    plan: Plan
    core_verilog: str
    limit_mhz: float
    seed: int = 0

    @cached_property
    def weights(self) -> bytes:
        """What the flash holds behind the bitstream: the load image, less the blocks that are not used."""
        return self.plan.load_image().reshape(-1, SPRAMS)[:, : self.plan.resources.sprams].astype(">u2").tobytes()

    @cached_property
    def pinout(self) -> Pinout:
        return pinout(self.plan.board, with_flash=bool(self.weights))

    @cached_property
    def pll(self) -> Pll:
        return fastest_clock(self.plan.board, self.pinout.oscillator_mhz, self.limit_mhz)

    @property
    def bitstream(self) -> str:
        return "top.bin" if self.plan.board.family.name == "ice40" else "top.bit"

    def render(self, template: str) -> str:
        return render(
            __package__,
            template,
            board=self.plan.board,
            input_map=self.plan.network.encoding.kind == "numbers",
            pins=self.pinout.pins,
            pll=self.pll,
            sources=SOURCES,
            bitstream=self.bitstream,
            with_flash=bool(self.weights),
            weights_offset=WEIGHTS_OFFSET,
            seed=self.seed % 2**30 + 1,
        )

    @cached_property
    def link_verilog(self) -> str:
        return to_verilog(Link(self.plan, DEFAULT_NAME, round(self.pll.mhz * 1e6)), "evo_link")

    def write(self, folder: Path) -> None:
        for name in ("top.v", "pll.v", "Makefile", "README.md", *_FAMILY_FILES[self.plan.board.family.name]):
            (folder / name).write_text(self.render(name))
        (folder / "evo_link.v").write_text(self.link_verilog)
        (folder / f"{DEFAULT_NAME}.v").write_text(self.core_verilog)
        if self.weights:
            (folder / "weights.bin").write_bytes(self.weights)
