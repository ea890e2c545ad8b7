"""The commands that make and simulate the core."""

import tempfile
from pathlib import Path
from typing import Unpack

from ..core.model import write_ends
from ..core.system.files import require_writable, staged_file, staged_folder
from ..core.system.progress import Progress, silent
from ..core.system.tools import SIMULATION_TOOLS, require_tools
from ..rtl import DEFAULT_NAME
from ..rtl.plan import plan
from ..sim import Simulation, adopt, verify, write_project, write_readme, write_waves
from ..targets.boards import DEFAULT_BOARD, board_named
from .arguments import Location, Result, parse_rate, require_seed
from .exports import CHECKED_IMAGES
from .inputs import AnyModel, Data, Inputs, Reading
from .inspection import plan_summary


def rtl(
    model: AnyModel,
    out: Location | None = None,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    name: str = DEFAULT_NAME,
    data: Data | None = None,
    images: int | None = None,
    mac: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Writes the core as Verilog with its cocotb bench, checked on Verilator."""
    require_seed(seed)
    given = Inputs(model, data, progress, mac, **reading)
    chip, wanted, folder = board_named(board), parse_rate(rate), given.output(out, "-rtl")
    require_tools(*SIMULATION_TOOLS)
    loaded = given.model
    planned = plan(loaded.network, chip, wanted)
    inputs = given.to_check(images, CHECKED_IMAGES)
    with staged_folder(folder, "rtl") as staging:
        progress("Writing Verilog")
        write_project(planned, staging, name)
        require_writable(folder, "rtl", ["README.md", "Makefile"])
        simulation = verify(staging, loaded.network, inputs.images, seed=seed, progress=progress)
        write_ends(loaded, staging)
        write_readme(planned, staging, simulation.latency_cycles)
    result = {"verilog": str(folder / f"{name}.v"), "multipliers": planned.multipliers, "plan": plan_summary(planned)}
    return result | _measured(simulation) | inputs.passed


def sim(
    model: AnyModel,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    rtl: Location | None = None,
    data: Data | None = None,
    images: int | None = None,
    waves: Location | None = None,
    mac: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Holds the core to the golden model; with `rtl`, the Verilog in that folder. `waves` is a VCD file to write."""
    require_seed(seed)
    given = Inputs(model, data, progress, mac, **reading)
    chip, wanted = board_named(board), parse_rate(rate)
    require_tools(*SIMULATION_TOOLS)
    loaded = given.model
    inputs, result = given.to_check(images, CHECKED_IMAGES), {}
    with tempfile.TemporaryDirectory(prefix="evo-export-") as scratch:
        folder = Path(scratch)
        if rtl is None:
            planned = plan(loaded.network, chip, wanted)
            progress("Writing Verilog")
            write_project(planned, folder)
            result = {"multipliers": planned.multipliers, "plan": plan_summary(planned)}
        else:
            adopt(Path(rtl), loaded.network, folder)
        # The trace is most wanted when the check fails, so it is written first.
        if waves:
            progress("Tracing")
            with staged_file(Path(waves), "waves") as draft:
                write_waves(folder, loaded.network, inputs.images, draft)
            result["waves"] = str(waves)
        simulation = verify(folder, loaded.network, inputs.images, seed=seed, progress=progress)
    return result | _measured(simulation) | inputs.passed


def _measured(simulation: Simulation) -> Result:
    return {"cycles_per_image": simulation.cycles_per_image, "latency_cycles": simulation.latency_cycles}
