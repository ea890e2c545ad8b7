"""What a piece of Verilog takes of a chip, once it is synthesised and packed."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from evo_export.core.system.programs import Job, run_programs
from evo_export.core.system.tools import tool_path
from evo_export.targets.boards import Board
from evo_export.targets.placer.cells import drop_unread_carry_outputs
from evo_export.targets.resources import Resources

SCRIPTS = {
    "ecp5": "synth_ecp5 -top top -run :map_luts; abc9 -W 300 -maxlut 5; synth_ecp5 -run map_cells: -json top.json",
    "ice40": "synth_ice40 -top top -json top.json",
}


def packed(verilog: str, board: Board) -> Resources:
    """The top module must be named `top`."""
    family = board.family
    synthesise = [tool_path("yosys"), "-q", "-p", SCRIPTS[family.name], "top.v"]
    pack = [tool_path(f"nextpnr-{family.name}"), *board.chip.split(), "--pack-only", "--json", "top.json"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "top.v").write_text(verilog)
        for command in (synthesise, [*pack, "--write", "packed.json"]):
            run_programs(Job(command[0], command, folder, folder / "log"), timeout=3600)
        cells = json.loads((folder / "packed.json").read_text())["modules"]["top"]["cells"]
    drop_unread_carry_outputs(cells)
    return family.toolchain.count(Counter(cell["type"] for cell in cells.values()))
