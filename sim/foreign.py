"""Puts a fresh bench around Verilog that is already on disk: ours, or what Vitis HLS made of our hls4ml project."""

import re
import shutil
from pathlib import Path

from ..core.costs import costs
from ..core.errors import BadInput
from ..core.graph import INPUT
from ..core.network import Network
from ..core.system.templates import render
from .interface import Interface
from .project import BENCH, INTERFACE, write_bench

_ADAPTER = "hls_adapter"
_TYPICAL_CYCLES = 2000  # sets only how long the random stalls last


def adopt(source: Path, network: Network, folder: Path) -> None:
    """Copies the design into the empty `folder`. No script from `source` is copied or run."""
    if not source.is_dir():
        raise BadInput(f"{source} is not a folder; give the one that holds the Verilog")
    for pattern in ("*.v", "*.sv", "*.vh", "*.dat", "*.hex", f"{BENCH}/*.v"):
        for path in source.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    graph = network.graph
    if (source / INTERFACE).exists():
        interface = Interface.read(source / INTERFACE)
        expected = graph.input_shape.size, [layer.name for layer in graph.layers], graph.score_count
        stages = [stage.name for stage in interface.stages]
        if (interface.input_lanes * interface.input_beats, stages, interface.classes) != expected:
            raise BadInput(f"{source} was written for another network; pass the --model that it came from")
    else:
        shape, patience = graph.shapes[INPUT], 8 * costs(graph).mults + 100_000
        interface = Interface(_ADAPTER, shape.channels, shape.pixels, graph.score_count, _TYPICAL_CYCLES, patience)
        adapter = render(__package__, "hls_adapter.sv", **vars(interface), **_hls_top(folder, source))
        (folder / f"{_ADAPTER}.sv").write_text(adapter)
    write_bench(interface, network, folder)


def _hls_top(folder: Path, source: Path) -> dict[str, object]:
    """Vitis HLS gives `ap_rst_n` and ports in AXI4-Stream's capitals to the top module; inner ones have `ap_rst`."""
    tops = []
    for path in sorted(folder.glob("*.v")):
        for name, body in re.findall(
            r"^\s*module\s+(\w+)(.*?)\bendmodule", path.read_text("latin-1"), re.S | re.M | re.A
        ):
            inputs, outputs = (
                re.findall(rf"\b{direction}\s+(?:(?:wire|reg)\s+)?(?:\[[^\]]*\]\s*)?(\w+)_TDATA\b", body, re.A)
                for direction in ("input", "output")
            )
            if re.search(r"\bap_rst_n\b", body) and len(inputs) == len(outputs) == 1:
                tops.append({"top": name, "pixels": inputs[0], "scores": outputs[0], "starts": "ap_start" in body})
    if len(tops) != 1:
        raise BadInput(
            f"{source} has {len(tops)} modules with ap_rst_n, one AXI4-Stream input and one output; "
            "give a folder from `evo-export rtl`, or Vitis HLS's syn/verilog folder"
        )
    return tops[0]
