"""The LUTs of a model's MAC arrays with exact multipliers and with another kind, at the same sizes and without DSPs.

An array counts with its encoders, adders, accumulators and slots, as packed for the ULX3S.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from evo_export.core import load_model
from evo_export.core.mac import Mac
from evo_export.core.system.tools import tool_path
from evo_export.rtl.blocks.mac_array import MacArray
from evo_export.rtl.plan import plan
from evo_export.rtl.plan.folding import Fold
from evo_export.rtl.plan.workload import Workload
from evo_export.rtl.verilog import to_verilog
from evo_export.targets import BOARDS
from evo_export.targets.placer.cells import drop_unread_carry_outputs

BOARD = BOARDS["ulx3s-85f"]
SYNTHESIS = "synth_ecp5 -top top -run :map_luts; abc9 -W 300 -maxlut 5; synth_ecp5 -run map_cells: -json top.json"


def packed_luts(fold: Fold) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "top.v").write_text(to_verilog(MacArray(fold), "top"))
        subprocess.run([tool_path("yosys"), "-q", "-p", SYNTHESIS, "top.v"], cwd=scratch, check=True)
        packing = ["--json", "top.json", "--out-of-context", "--pack-only", "--write", "packed.json", "--quiet"]
        subprocess.run([tool_path("nextpnr-ecp5"), *BOARD.chip.split(), *packing], cwd=scratch, check=True)
        cells = json.loads(Path(scratch, "packed.json").read_text())["modules"]["top"]["cells"]
    drop_unread_carry_outputs(cells)
    return sum(cell["type"] == "TRELLIS_COMB" for cell in cells.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="with exact multipliers")
    parser.add_argument("--mac", type=Mac.parse, default="mitchell")
    parser.add_argument("--rate", type=float, default=4000)
    arguments = parser.parse_args()
    exact = load_model(arguments.model).network
    other = exact.with_macs({layer.name: arguments.mac for layer in exact.graph.weighted()})
    totals = [0, 0]
    for name, fold in plan(exact, BOARD, arguments.rate).folds.items():
        # Only the arrays that the plan leaves without DSPs would gain.
        if fold.work.mults and not fold.dsps_per_pixel_lane:
            approximate = replace(fold, work=Workload(other, fold.work.layer, bool(fold.work.pool)))
            counts = packed_luts(fold), packed_luts(approximate)
            totals = [total + count for total, count in zip(totals, counts, strict=True)]
            print(f"{name}: {fold.multipliers} multipliers, {counts[0]:,} LUTs against {counts[1]:,}", flush=True)
    print(f"exact {totals[0]:,} LUTs, {arguments.mac} {totals[1]:,}: {1 - totals[1] / totals[0]:.1%} fewer")


if __name__ == "__main__":
    main()
