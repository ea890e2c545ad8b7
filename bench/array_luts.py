"""The LUTs of a model's MAC arrays with exact multipliers and with another kind, at the same sizes and without DSPs.

An array counts with its encoders, adders, accumulators and slots, as packed for the ULX3S.
"""

import argparse
from dataclasses import replace

from evo_export.core import load_model
from evo_export.core.mac import Mac
from evo_export.rtl.blocks.mac_array import MacArray
from evo_export.rtl.plan import plan
from evo_export.rtl.plan.workload import Workload
from evo_export.rtl.verilog import to_verilog
from evo_export.targets import BOARDS
from packing import packed

BOARD = BOARDS["ulx3s-85f"]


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
            counts = [packed(to_verilog(MacArray(each), "top"), BOARD).luts for each in (fold, approximate)]
            totals = [total + count for total, count in zip(totals, counts, strict=True)]
            print(f"{name}: {fold.multipliers} multipliers, {counts[0]:,} LUTs against {counts[1]:,}", flush=True)
    print(f"exact {totals[0]:,} LUTs, {arguments.mac} {totals[1]:,}: {1 - totals[1] / totals[0]:.1%} fewer")


if __name__ == "__main__":
    main()
