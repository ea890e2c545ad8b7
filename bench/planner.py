"""The planner's predictions beside what Yosys and nextpnr's packer make of the same core."""

import argparse
import time

from evo_export.core import Shape
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import plan
from evo_export.search.spaces import Limits, OnBoard, TemplateSpace
from evo_export.targets import BOARDS
from evo_export.train import TEMPLATES
from packing import packed
from unseen import SPACES, random_graphs, untrained_model

SMALL = (TemplateSpace(TEMPLATES["lenet"], Shape(28, 28, 1), 10, Limits(80_000, OnBoard(BOARDS["icebreaker"]))),)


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
        took = time.process_time() - started
        ours, real = planned.resources, packed(core_verilog(planned, "top"), planned.board)
        luts = f"{ours.luts} / {real.luts} | {ours.luts / real.luts - 1:+.0%}"
        print(f"| {1000 * took:.0f} | {luts} | {ours.dsps} / {real.dsps} | {ours.brams} / {real.brams} |", flush=True)


if __name__ == "__main__":
    main()
