"""Runs a project's Makefile until its design meets its clock."""

import json
import re
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import DoesNotFit, ToolFailed
from ..core.system.files import scratch_folder
from ..core.system.programs import Job, log_tail, run_programs, start_program
from ..core.system.progress import Progress, silent
from ..core.system.tools import tool_path
from ..targets.boards import Board
from ..targets.resources import Resources
from .project import Project

_ATTEMPTS = 4
_CLOCK_MARGIN = 0.96  # the next placement will not come out quite the same
_TIMEOUT_S = 6 * 3600


@dataclass(frozen=True)
class Build:
    project: Project
    used: Resources
    fmax_mhz: float | None
    """nextpnr's figure after routing; None where only synthesis ran."""


def build_tools(board: Board) -> tuple[str, ...]:
    return (*board.family.toolchain.tools, "make")


def build(
    project: Project, folder: Path, *, meanwhile: Callable[[Project], object], progress: Progress = silent
) -> Build:
    """Lowers the clock until timing is met. The tools use one core, so `meanwhile` runs beside each attempt."""
    for _ in range(_ATTEMPTS):
        project.write(folder)
        result = _make(project, folder, meanwhile, progress)
        if result.fmax_mhz is None or result.fmax_mhz >= project.pll.mhz:
            return result
        project = replace(project, limit_mhz=_CLOCK_MARGIN * result.fmax_mhz)
    raise DoesNotFit(f"the design missed its clock {_ATTEMPTS} times; try a lower --rate")


def tidy(folder: Path) -> None:
    """Drops the intermediates, and moves the reports to where a later `make` will not write over them."""
    for name in ("top.json", "top.config", "top.asc", "make.log"):
        (folder / name).unlink(missing_ok=True)
    (folder / "reports").mkdir()
    for report in (*folder.glob("*.log"), folder / "report.json"):
        report.rename(folder / "reports" / report.name)


def load_bitstream(board: Board, bitstream: Path) -> None:
    command = [tool_path("openFPGALoader"), "-b", board.programmer, bitstream.absolute()]
    with scratch_folder() as scratch:
        run_programs(Job("openFPGALoader", command, scratch, scratch / "log"), timeout=600)


def _make(project: Project, folder: Path, meanwhile: Callable[[Project], object], progress: Progress) -> Build:
    board = project.plan.board
    routes = not project.toolchain.vendor_tool
    tools = {name.upper().replace("-", "_"): tool_path(name) for name in board.family.toolchain.tools}
    environment = tools | {"NEXTPNR_OPTIONS": "--timing-allow-fail", "MAKEFLAGS": ""}
    command = [tool_path("make"), "--always-make", project.bitstream if routes else "report.json"]
    job = Job("The build", command, folder, folder / "make.log", environment)
    (folder / "nextpnr.log").unlink(missing_ok=True)
    with ExitStack() as cleanup:
        process = start_program(job, cleanup)
        meanwhile(project)
        for _ in range(_TIMEOUT_S):
            progress(_phase(folder, project))
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
                break
        status = process.poll()
    if status != 0:
        if re.search(
            r"Unable to (place|find legal)|no BELs remaining|Failed to expand|Routing design failed", log_tail(job.log)
        ):
            raise DoesNotFit(f"the design does not fit {board.name} after all; try a lower --rate\n{log_tail(job.log)}")
        raise ToolFailed(f"the build {'failed' if status else 'did not finish'}:\n{log_tail(job.log)}")
    report = json.loads((folder / "report.json").read_text())
    if not routes:
        cells = report["design"]["num_cells_by_type"]
        return Build(project, project.toolchain.count(cells), None)
    used = project.toolchain.count({cell: entry["used"] for cell, entry in report["utilization"].items()})
    return Build(project, used, min(clock["achieved"] for clock in report["fmax"].values()))


def _phase(folder: Path, project: Project) -> str:
    log = folder / "nextpnr.log"
    if not log.exists():
        return "Synthesising"
    return f"{'Routing' if 'Info: Routing' in log.read_text() else 'Placing'} for {project.pll.mhz:.4g} MHz"
