"""The commands that put a model on a board and talk to it."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from ..core.checks import require_equal
from ..core.encoding import Codes
from ..core.errors import BadInput, DoesNotFit
from ..core.model import write_ends
from ..core.system.files import require_writable, staged_folder
from ..core.system.progress import Progress, silent
from ..core.system.tools import SIMULATION_TOOLS, require_tools
from ..core.vectors import stored_vectors
from ..fpga import Build, Device, Project, WireFormat, build, build_tools, load_bitstream, simulated_board, tidy
from ..rtl import DEFAULT_NAME, core_verilog
from ..rtl.plan import plan
from ..sim import Simulation, verify, write_project
from ..targets.boards import DEFAULT_BOARD, Board, board_named
from .arguments import Location, Result, parse_rate, require_seed
from .exports import CHECKED_IMAGES
from .inputs import AnyModel, Data, Inputs, Reading

_SIMULATED_IMAGES = 10


def require_board_tools(board: Board, program: bool = False) -> None:
    if program and (vendor_tool := board.family.toolchain.vendor_tool):
        raise BadInput(
            f"only {vendor_tool} builds {board.name}'s bitstream; leave out --program, then run `make program` there"
        )
    require_tools(*SIMULATION_TOOLS, *build_tools(board), *["openFPGALoader"] * program)


def bitstream(
    model: AnyModel,
    out: Location | None = None,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    program: bool = False,
    data: Data | None = None,
    mac: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    meanwhile: Callable[[], object] = lambda: None,
    **reading: Unpack[Reading],
) -> Result:
    """Builds the board's project and bitstream, and simulates the core and the whole board design beside that.

    `meanwhile` is further work to do while the tools, which use one core, are busy.
    """
    require_seed(seed)
    given = Inputs(model, data, progress, mac, **reading)
    chip, wanted = board_named(board), parse_rate(rate)
    require_board_tools(chip, program)
    folder, network = given.output(out, f"-{chip.name}"), given.model.network
    planned = plan(network, chip, wanted)
    vectors, simulations = stored_vectors(network), list[Simulation]()
    with tempfile.TemporaryDirectory(prefix="evo-export-") as scratch, staged_folder(folder, "bitstream") as staging:
        core = Path(scratch)

        def check(project: Project) -> None:
            require_writable(folder, "bitstream", [project.bitstream, "Makefile", "README.md", "top.v", "pll.v"])
            if not simulations:
                meanwhile()
                simulations.append(verify(core, network, vectors, seed=seed, progress=progress))
            progress("Simulating the board")
            _check_board(project, None, vectors[1:3])

        progress("Writing Verilog")
        write_project(planned, core)
        project = Project(planned, (core / f"{DEFAULT_NAME}.v").read_text(), planned.clock_mhz, seed)
        built = build(project, staging, meanwhile=check, progress=progress)
        if chip.family.toolchain.netlist_models:
            progress("Simulating the synthesised netlist")
            _check_board(built.project, staging, vectors[1:3])
        tidy(staging)
        write_ends(given.model, staging)
    result = _figures(built, simulations[0], folder) | {"images": len(vectors), "mismatches": 0}
    if isinstance(wanted, int | float) and result["images_per_s"] < wanted:
        error = DoesNotFit(
            f"the routed design meets only {result['clock_mhz']:g} MHz, so {result['bitstream']} computes "
            f"{result['images_per_s']:,.0f} images a second, not {wanted:,.0f}; "
            "`evo-export bitstream` with another --seed may do better"
        )
        error.details = result
        raise error
    if program:
        progress("Programming the board")
        load_bitstream(chip, folder / built.project.bitstream)
    return result


def _check_board(project: Project, built: Path | None, images: Codes) -> None:
    with simulated_board(project, built) as board, board.connect() as device:
        backend = "The synthesised netlist" if built else "The board design"
        require_equal(backend, project.plan.network, images, device.run(images), lambda image: {})


def _figures(built: Build, simulation: Simulation, folder: Path) -> Result:
    planned, clock = built.project.plan, built.project.pll.mhz
    images_per_s = clock * 1e6 / simulation.cycles_per_image
    return {
        "project": str(folder),
        "bitstream": None if built.fmax_mhz is None else str(folder / built.project.bitstream),
        "clock_mhz": clock,
        "fmax_mhz": built.fmax_mhz,
        "images_per_s": images_per_s,
        "link_images_per_s": WireFormat(planned.network).images_per_s(images_per_s, planned.board.baud),
        "latency_us": simulation.latency_cycles / clock,
        "cycles_per_image": simulation.cycles_per_image,
        "multipliers": planned.multipliers,
        **vars(built.used),
    }


def infer(
    model: AnyModel,
    port: str,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    data: Data | None = None,
    images: int | None = None,
    benchmark: bool = False,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Classifies on a board and compares with the golden model. The port `sim` is the board design in Verilator."""
    given = Inputs(model, data, progress, mac, **reading)
    chip, wanted, simulated, loaded = board_named(board), parse_rate(rate), port == "sim", given.model
    inputs = given.to_check(images, _SIMULATED_IMAGES if simulated else CHECKED_IMAGES)
    with ExitStack() as cleanup:
        if simulated:
            require_tools(*SIMULATION_TOOLS)
            progress("Building the simulated board")
            planned = plan(loaded.network, chip, wanted)
            project = Project(planned, core_verilog(planned), planned.clock_mhz)
            device = cleanup.enter_context(cleanup.enter_context(simulated_board(project)).connect())
        else:
            progress("Connecting")
            device = cleanup.enter_context(Device(port, loaded.network, baud=chip.baud))
        result: Result = {"port": port, "self_test": "passed", "clock_mhz": device.hello.clock_hz / 1e6}
        if benchmark:
            return result | {
                "cycles_per_image": device.hello.cycles_per_image,
                "images_per_s": device.hello.images_per_s,
            }
        started = time.monotonic()
        scores = device.run(inputs.images, progress)
        if not simulated:
            result["link_images_per_s"] = len(scores) / (time.monotonic() - started)
    require_equal("The board", loaded.network, inputs.images, scores, lambda image: {})
    return result | {"retries": device.retries} | inputs.passed
