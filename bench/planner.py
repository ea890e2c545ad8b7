"""The planner's predictions beside what Yosys and nextpnr's packer make of the same core."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from evo_export.core import Shape
from evo_export.core.system.programs import Job, run_programs
from evo_export.core.system.tools import tool_path
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import Plan, plan
from evo_export.search.spaces import Limits, TemplateSpace
from evo_export.targets import BOARDS
from evo_export.targets.resources import Resources
from evo_export.train import TEMPLATES
from unseen import SPACES, random_graphs, untrained_model

SMALL = (TemplateSpace(TEMPLATES["lenet"], Shape(28, 28, 1), 10, Limits(80_000, BOARDS["icebreaker"])),)


def packed(planned: Plan) -> Resources:
    family = planned.board.family.name
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "core.v").write_text(core_verilog(planned))
        synthesise = [tool_path("yosys"), "-q", "-p", f"synth_{family} -top evo_core -json core.json", "core.v"]
        pack = [tool_path(f"nextpnr-{family}"), *planned.board.chip.split(), "--pack-only"]
        for command in (synthesise, [*pack, "--json", "core.json", "--report", "report.json"]):
            run_programs(Job(command[0], command, folder, folder / "log"), timeout=3600)
        cells = json.loads((folder / "report.json").read_text())["utilization"]
    return planned.board.family.toolchain.count({cell: entry["used"] for cell, entry in cells.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", default="ulx3s-85f", choices=["ulx3s-85f", "icebreaker"])
    parser.add_argument("--rate", type=lambda text: text if text == "max" else float(text))
    parser.add_argument("--count", type=int, default=3)
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    print("| planning, ms | LUTs | error | DSPs | block RAMs |\n|---|---|---|---|---|")
    for graph in random_graphs(arguments.count, arguments.seed, SMALL if arguments.board == "icebreaker" else SPACES):
        network, started = untrained_model(graph).network, time.process_time()
        planned = plan(network, BOARDS[arguments.board], arguments.rate)
        ours, took, real = planned.resources, time.process_time() - started, packed(planned)
        luts = f"{ours.luts} / {real.luts} | {ours.luts / real.luts - 1:+.0%}"
        print(f"| {1000 * took:.0f} | {luts} | {ours.dsps} / {real.dsps} | {ours.brams} / {real.brams} |", flush=True)


if __name__ == "__main__":
    main()
