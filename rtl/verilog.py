"""Amaranth to Verilog, through Yosys."""

import re
import tempfile
from pathlib import Path

from amaranth.back import rtlil
from amaranth.lib import wiring

from ..core.errors import BadInput
from ..core.programs import Job, run_programs
from ..core.templates import render
from ..core.tools import tool_path
from .core import Core
from .loaded import SPRAM_CELL
from .sizes import Plan

DEFAULT_NAME = "evo_core"


def core_verilog(plan: Plan, name: str = DEFAULT_NAME) -> str:
    """One self-contained file; every module in it starts with `name`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise BadInput(f"cannot name a module {name!r}; use up to 64 letters, digits and underscores, a letter first")
    return to_verilog(Core(plan), name)


def primitive_models(plan: Plan) -> dict[str, str]:
    """Simulation models of the vendor cells that the core instantiates, by file name."""
    cells = {fold.dsp.primitive for fold in plan.folds.values() if fold.dsp_units}
    cells |= {SPRAM_CELL} if plan.resources.sprams else set()
    return {f"{cell}.v": render(__package__, f"{cell}.v") for cell in sorted(filter(None, cells))}


def to_verilog(component: wiring.Component, name: str) -> str:
    with tempfile.TemporaryDirectory(prefix="evo-export-") as scratch:
        folder = Path(scratch)
        (folder / "design.il").write_text(rtlil.convert(component, name=name, emit_src=False))
        script = "read_rtlil design.il; proc -norom; memory_collect; opt_expr -keepdc; write_verilog design.v"
        run_programs(Job("Yosys", [tool_path("yosys"), "-q", "-p", script], folder, folder / "log"), timeout=1800)
        return (folder / "design.v").read_text()
