"""Instructions, RAM and flash of the generated C in QEMU, beside CMSIS-NN's stated figures and emx-onnx-cgen's code."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from evo_export import flow
from evo_export.core import Graph, Model, Network, Shape
from evo_export.core.costs import costs, layer_mults
from evo_export.core.encoding import PIXELS
from evo_export.core.layers import AveragePool, Conv, Dense, MaxPool
from evo_export.core.model import load_model
from evo_export.core.vectors import synthetic_codes
from evo_export.export import to_onnx
from evo_export.mcu import check_library, plan, write_library
from evo_export.mcu.planner import plan_graph
from evo_export.quant.widths import C8F4
from evo_export.targets.processors import PROCESSORS
from evo_export.train.templates import chained
from measuring import EVO_EXPORT, measured
from unseen import SMALL_SPACES, open_graphs, random_graphs, untrained_model

M4 = PROCESSORS["cortex-m4"]
CMSIS_NN = {"first": 4.77, "depthwise": 8.10, "pointwise": 2.05, "dense": 1.95}
"""Instructions for each multiplication on the Cortex-M4, at commit 99f736a with -O3. They are not measured here."""

# The peer takes channels first, and is given the two functions of the C library that it calls.
PEER_WRAPPER = """
#include "evo_net.h"
void *memcpy(void *to, const void *from, size_t n) { while (n--) ((char *)to)[n] = ((char *)from)[n]; return to; }
void *memset(void *to, int value, size_t n) { while (n--) ((char *)to)[n] = value; return to; }
void evo_net_run(const uint8_t *input, int32_t *outputs, void *workspace)
{
    enum { PIXELS = EVO_NET_INPUT_HEIGHT * EVO_NET_INPUT_WIDTH };
    uint8_t planes[EVO_NET_INPUT_CHANNELS][PIXELS];
    for (int pixel = 0; pixel < PIXELS; pixel++)
        for (int channel = 0; channel < EVO_NET_INPUT_CHANNELS; channel++)
            planes[channel][pixel] = *input++;
    model((void *)planes, (void *)outputs);
}
int evo_net_self_test(uint8_t *input, int32_t *outputs, void *workspace) { return 0; }
"""


def reference_keyword_graph() -> Graph:
    """MLPerf Tiny's DS-CNN, which has the very layers of CMSIS-NN's figures."""
    layers = [Conv("first", (), ((10, 4),) * 64, stride=(2, 2), padding=(4, 1, 5, 1))]
    for block in range(4):
        layers += [Conv(f"depthwise{block}", (), ((3, 3),) * 64, depthwise=True)]
        layers += [Conv(f"pointwise{block}", (), ((1, 1),) * 64)]
    return chained(Shape(49, 10, 1), [*layers, AveragePool("average", (), (25, 5))], (), 12)


def keyword_baseline(graph: Graph) -> float:
    def kind(layer: Conv | Dense) -> str:
        if isinstance(layer, Dense):
            return "dense"
        return "depthwise" if layer.depthwise else "pointwise" if layer.kernels[0] == (1, 1) else "first"

    return sum(CMSIS_NN[kind(layer)] * layer_mults(graph, layer) for layer in graph.weighted())


def ours(title: str, model: Model, board: str, folder: Path, **limits: str) -> int:
    result = flow.c(model, folder / "c", board=board, images=8, **limits)
    each = result["instructions"] / costs(model.network.graph).mults
    figures = {key: result[key] for key in ("instructions", "ram_bytes", "flash_bytes", "mismatches")}
    print(f"{title}, {board} {limits or ''}: {figures}, {each:.2f} for each multiplication", flush=True)
    return result["instructions"]


def peer(title: str, network: Network, program: str, folder: Path) -> None:
    """It compiles our integer ONNX file, so its scores are held to the golden model too."""
    network = replace(network, encoding=PIXELS)
    (folder / "model.onnx").write_bytes(to_onnx(network, {}).SerializeToString())
    in_one_file = ["--input-dim", "N=1", "--large-temp-threshold", "0", "--large-weight-threshold", "0"]
    subprocess.run(
        [program, "compile", "model.onnx", "model.c", *in_one_file], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )
    library = write_library(network, plan(network, M4), folder)
    library.source.write_text((folder / "model.c").read_text() + PEER_WRAPPER)
    instructions = check_library(library, synthetic_codes(network, 1), M4).instructions
    print(f"{title}, emx-onnx-cgen: {instructions} instructions, {instructions / costs(network.graph).mults:.2f} each")


def unseen(title: str, graphs: list[Graph], folder: Path) -> None:
    models = [untrained_model(graph) for graph in graphs]
    for name, processor in PROCESSORS.items():
        each = []
        ratios = []
        for graph, model in zip(graphs, models, strict=True):
            instructions = flow.c(model, folder / "c", board=name, images=8)["instructions"]
            each.append(round(instructions / costs(graph).mults, 2))
            ratios.append(plan_graph(graph, C8F4.of, processor).instructions / instructions)
        predicted = f"predicted without weights: {min(ratios):.3f} to {max(ratios):.3f} of the count"
        print(f"{title}, {name}: {sorted(each)} for each multiplication; {predicted}", flush=True)


def widths(folder: Path) -> None:
    first = [Conv("conv1", (), ((3, 3),) * 16), MaxPool("pool1", ())]
    graph = chained(Shape(28, 28, 1), [*first, Conv("conv2", (), ((3, 3),) * 32), MaxPool("pool2", ())], (64,), 10)
    for bits in ("C8F8", "C4F4", "C2F2"):
        model = untrained_model(graph, bits)
        for board in PROCESSORS:
            ours(f"a LeNet at {bits}", model, board, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resnet", type=Path, help="MLPerf Tiny's ResNet-8, after `evo-export quant`")
    parser.add_argument("--keywords", type=Path, help="a keyword DS-CNN, after `evo-export quant`")
    parser.add_argument("--data", help="the ResNet's data, for timing the command")
    parser.add_argument("--peer", help="the emx-onnx-cgen program; it needs libnewlib-arm-none-eabi's headers")
    parser.add_argument("--count", type=int, default=10, help="how many unseen nets")
    parser.add_argument("--seed", type=int, default=2200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {"MLPerf's DS-CNN, untrained": untrained_model(reference_keyword_graph())}
        if arguments.keywords:
            models["the given DS-CNN"] = load_model(arguments.keywords)
        for title, model in models.items():
            share = ours(title, model, M4.name, folder) / (baseline := keyword_baseline(model.network.graph))
            print(f"  {share:.2f} of CMSIS-NN's {baseline:.0f}")
        if arguments.resnet:
            resnet = models["ResNet-8"] = load_model(arguments.resnet)
            for board in PROCESSORS:
                ours("ResNet-8", resnet, board, folder)
            ours("ResNet-8", resnet, M4.name, folder, ram="24k", flash="100k")
            for data in ([], ["--data", Path(arguments.data).absolute()]) if arguments.data else ([],):
                command = [EVO_EXPORT, "c", "--model", arguments.resnet.absolute(), "--board", M4.name, "--json", *data]
                timed = measured(command, folder, quiet=True)
                samples = json.loads(timed.output)["images"]
                print(f"`c` on {samples} samples: {timed.seconds:.1f} s, {timed.peak_bytes / 1e9:.2f} GB", flush=True)
        for title, model in models.items() if arguments.peer else ():
            peer(title, model.network, arguments.peer, folder)
        widths(folder)
        if count := arguments.count:
            seed = arguments.seed
            unseen("unseen", [*open_graphs(count - count // 2, seed), *random_graphs(count // 2, seed)], folder)
            unseen("unseen and tiny", list(open_graphs(6, seed, SMALL_SPACES)), folder)


if __name__ == "__main__":
    main()
