"""The whole board design in Verilator, behind a pseudo-terminal that the real driver opens."""

import os
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.system.files import scratch_folder
from ..core.system.programs import Job, run_programs, start_program
from ..core.system.tools import tool_path
from ..rtl.plan.front import Front, answer_cycles
from ..rtl.plan.spram import WEIGHTS_OFFSET
from ..rtl.verilog import primitive_models
from ..sim.bench import build_simulation
from .host import Device
from .links.uart import BITS_PER_BYTE
from .project import SOURCES, Project
from .session import timed_images

_SLOWEST_CYCLES_PER_S = 2000  # Verilator is faster than this even on a large netlist and a busy machine.
_START_UP_S = 60
_LOAD_CYCLES_PER_BYTE = 20  # The flash loader takes 16.
_SPARE_IDLE_CYCLES = 10_000


@dataclass(frozen=True)
class SimulatedBoard:
    project: Project
    port: str
    log: Path

    def connect(self) -> Device:
        """With time limits to suit a board that runs a hundred times slower, or more."""
        plan = self.project.plan
        cycles = 5 * _busy_cycles(self.project)
        cycles += 2 * self.project.wire_format.image_bytes * BITS_PER_BYTE * self.cycles_per_bit
        wait = _START_UP_S + cycles / _SLOWEST_CYCLES_PER_S
        return Device(self.port, plan.network, baud=plan.board.baud, timeout=wait, patience=wait)

    @property
    def cycles_per_bit(self) -> float:
        return self.project.pll.mhz * 1e6 / self.project.plan.board.baud

    def events(self, kind: str) -> list[int]:
        """`byte` gives the cycle at which each of the host's bytes began; `leds` is 1 for pass and 2 for fail.

        `violation` gives the cycles in which the design broke the microphone's timing.
        """
        return [int(line.split()[1]) for line in self.log.read_text().split("\n")[:-1] if line.startswith(kind)]


@contextmanager
def simulated_board(
    project: Project, built: Path | None = None, *, reply_delay_s: float = 0, sound: NDArray[np.integer] | None = None
) -> Iterator[SimulatedBoard]:
    """With `built`, a built project's folder, it is the synthesised netlist and the flash image that run.

    A microphone plays the 24-bit words of `sound` once the design has started its clock, and then silence.
    """
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(scratch_folder())
        files = {name: project.render(name) for name in ("harness.sv", "board.cpp")}
        if project.microphone:
            files["microphone.sv"] = project.render("microphone.sv")
            np.asarray([] if sound is None else sound, ">i4").tofile(folder / "microphone.bin")
        if built:
            files["netlist.v"] = _netlist(project, built, folder)
            (folder / "flash.bin").write_bytes((built / project.bitstream).read_bytes())
        else:
            project.write(folder)
            files |= primitive_models(project.plan)
            files |= {name: (folder / name).read_text() for name in SOURCES if name != "pll.v"}
            (folder / "flash.bin").write_bytes(bytes(WEIGHTS_OFFSET) + project.weights)
        for name, text in files.items():
            (folder / name).write_text(text)
        executable = build_simulation([folder / name for name in files], folder)

        ours, theirs = os.openpty()
        cleanup.callback(os.close, ours)
        cleanup.callback(os.close, theirs)
        tty.setraw(theirs)
        board = SimulatedBoard(project, os.ttyname(theirs), folder / "board.log")
        reply_delay_cycles = round(reply_delay_s * project.pll.mhz * 1e6)
        arguments = [ours, board.cycles_per_bit, reply_delay_cycles, _busy_cycles(project) + _SPARE_IDLE_CYCLES]
        start_program(
            Job("The simulated board", [executable, *map(str, arguments)], folder, board.log), cleanup, [ours]
        )
        yield board


def _busy_cycles(project: Project) -> int:
    """The longest that a board can work in silence: loading its weights, and then its self-test."""
    self_test = project.plan.longest_wait + (timed_images(project.plan) + 1) * project.plan.cycles_per_image
    if front := Front.of(project.plan.network):
        self_test += front.cycles_per_window + answer_cycles(project.plan)
        if front.log_mel and project.microphone:
            # The first answer waits for a window of sound, and any other for a hop.
            self_test += 2 * front.stream.samples_for(2) * project.clock_hz // front.log_mel.sample_rate
    return _LOAD_CYCLES_PER_BYTE * len(project.weights) + self_test


def _netlist(project: Project, built: Path, folder: Path) -> str:
    """What nextpnr was given, with Yosys's own models of the chip's cells."""
    (folder / "top.json").write_bytes((built / "top.json").read_bytes())
    (folder / "pll_bypass.v").write_text(project.render_for_family("pll_bypass.v"))
    script = (
        "read_json top.json; techmap -map pll_bypass.v; setundef -zero -params; splitnets; opt_clean -purge; "
        f"write_verilog -noattr netlist.v; write_file cells.v {project.toolchain.netlist_models}"
    )
    run_programs(Job("Yosys", [tool_path("yosys"), "-q", "-p", script], folder, folder / "log"), timeout=1800)
    return (folder / "cells.v").read_text() + (folder / "netlist.v").read_text()
