"""The share of multiplier cycles that do needed work, and what mixed kernels gain over padded ones."""

import argparse
import statistics
from dataclasses import replace

from evo_export import flow
from evo_export.core import Conv, DoesNotFit, Graph, Model
from evo_export.core.costs import costs
from evo_export.rtl.plan import Plan, plan
from evo_export.targets import BOARDS
from unseen import random_graphs, untrained_model

BOARD = BOARDS["ulx3s-85f"]


def padded(graph: Graph) -> Graph:
    layers = [replace(x, kernels=((5, 5),) * len(x.kernels)) if isinstance(x, Conv) else x for x in graph.layers]
    return Graph(graph.input_shape, tuple(layers))


def fastest_with(model: Model, multipliers: int, most_rate: float) -> Plan:
    """The padded net gets at least as many multipliers as the mixed one: the first plan that has that many."""
    rate = most_rate
    while (planned := plan(model.network, BOARD, rate)).multipliers < multipliers:
        rate = 1.005 * planned.images_per_s
    return planned


def cycles(model: Model, planned: Plan, simulate: bool) -> int:
    if not simulate:
        return planned.cycles_per_image
    return flow.sim(model, rate=0.99999 * planned.images_per_s, images=8)["cycles_per_image"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--simulate", type=int, default=2, help="how many nets get simulated cycles, not planned ones")
    arguments = parser.parse_args()
    figures: dict[str, list[float]] = {"default rate": [], "--rate max": [], "speed-up / ratio of multiplications": []}
    for index, graph in enumerate(random_graphs(arguments.count, arguments.seed)):
        model, wide, simulate = untrained_model(graph), untrained_model(padded(graph)), index < arguments.simulate
        mixed, mults = plan(model.network, BOARD), costs(graph).mults
        mixed_cycles, ratio = cycles(model, mixed, simulate), costs(wide.network.graph).mults / mults
        figures["default rate"].append(mults / (mixed.multipliers * mixed_cycles))
        figures["--rate max"].append(plan(model.network, BOARD, "max").efficiency)
        try:
            square = fastest_with(wide, mixed.multipliers, 0.8 * mixed.images_per_s / ratio)
        except DoesNotFit:
            continue
        figures["speed-up / ratio of multiplications"].append(cycles(wide, square, simulate) / mixed_cycles / ratio)
        if simulate:
            print(f"net {index}: planned {mixed.cycles_per_image} cycles, simulated {mixed_cycles}", flush=True)
    for name, values in figures.items():
        spread = f"lowest {min(values):.2f}, median {statistics.median(values):.2f}, highest {max(values):.2f}"
        print(f"{name}: {spread}; {sum(value >= 0.8 for value in values)} of {len(values)} at 0.8 or more")


if __name__ == "__main__":
    main()
