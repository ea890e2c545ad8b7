"""Accuracy, LUTs and clock with the exact multiplier, the ILM, and narrower exact weights."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from evo_export import flow
from evo_export.core import load_model
from evo_export.fpga import Project, build
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import plan
from evo_export.targets import BOARDS

VARIANTS = {"exact": "C8F4", "ilm:1": "C8F4", "ilm:2": "C8F4", "ilm:3": "C8F4", "exact, C4F4": "C4F4"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--rate", type=float, default=10_000)
    arguments = parser.parse_args()
    # No DSPs, so that every multiplier is compared in logic; and a clock that none misses, so that each builds once.
    board = BOARDS["ulx3s-85f"]
    board = replace(board, capacity=replace(board.capacity, dsps=0))
    print("| multiplier | accuracy | fine-tuned | multipliers | LUTs | MHz |\n|---|---|---|---|---|---|")
    for name, bits in VARIANTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            path, accuracies = Path(scratch, "model.pt"), []
            for epochs in (0, arguments.epochs):
                flow.quant(arguments.model, arguments.data, path, bits=bits, mac=name.split(",")[0], fine_tune=epochs)
                accuracies.append(f"{flow.evaluate(path, arguments.data)['accuracy']:.2%}")
            planned = plan(load_model(path).network, board, arguments.rate)
            built = build(Project(planned, core_verilog(planned), 50), Path(scratch), meanwhile=lambda project: None)
        hardware = f"{planned.multipliers} | {built.used.luts:,} (planned {planned.resources.luts:,} for the core)"
        print(f"| {name} | {' | '.join(accuracies)} | {hardware} | {built.fmax_mhz:.0f} |", flush=True)


if __name__ == "__main__":
    main()
