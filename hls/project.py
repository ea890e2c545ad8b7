"""Builds the hls4ml model, and has hls4ml write its project."""

import contextlib
import io
import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hls4ml
import numpy as np
import yaml
from hls4ml.model import ModelGraph

from ..core import golden
from ..core.defaults import HLS_BOARD
from ..core.encoding import Codes, Numbers, Sound
from ..core.errors import BadInput, DoesNotFit
from ..core.network import Network
from ..core.system.templates import render
from ..core.vectors import stored_vectors
from ..rtl.plan import DEFAULT_RATE, Rate, require_rate
from ..targets.boards import BOARDS
from .extensions import extend
from .layers import LayerList
from .limits import MOST_PARTITIONED, require_within_limits
from .nodes import LEAST_DEPTH
from .sizing import Pace

NAME = "evo_net"
BACKENDS = ("Vitis", "Vivado")
_DEFAULT_MULTIPLIERS = 300
"""About a third of the default part, in DSPs and LUTs."""
_SLOWING = 1.25
"""The default rate is divided by this until the multipliers are few enough."""


@dataclass(frozen=True)
class Target:
    backend: str = "Vitis"
    part: str = BOARDS[HLS_BOARD].chip
    clock_mhz: float = BOARDS[HLS_BOARD].clock_mhz
    rate: Rate = None

    def __post_init__(self) -> None:
        require_rate(self.rate)
        if self.backend not in BACKENDS:
            raise BadInput(f"no hls4ml back end {self.backend!r}; choose {' or '.join(BACKENDS)}")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{3,63}", self.part):
            raise BadInput(f"{self.part!r} is no part name; give one such as {BOARDS[HLS_BOARD].chip}")
        if not 1 <= self.clock_mhz <= 1000:
            raise BadInput("--clock must be from 1 to 1000 MHz")


def to_hls4ml(network: Network, folder: Path, target: Target) -> ModelGraph:
    """hls4ml's own model, with `folder` as its output folder. Nothing is written yet."""
    return _converted(size_for(network, target), folder, target)


def write_project(
    network: Network,
    folder: Path,
    target: Target,
    sizing: LayerList | None = None,
    outputs: Mapping[str, Any] | None = None,
) -> ModelGraph:
    """The folder names no path, so it works wherever it is moved.

    `sizing` is `size_for`'s result, if the caller has it. `outputs` is `Model.describe_outputs`'s, for the README.
    """
    sizing = sizing or size_for(network, target)
    model = _converted(sizing, folder, target)
    with contextlib.redirect_stdout(io.StringIO()):
        model.write()
    (folder / "hls4ml_config.yml").write_text(yaml.dump(model.config.config | {"OutputDir": "."}))
    _log_whole_scores(folder / f"{NAME}_test.cpp")
    write_vectors(network, stored_vectors(network), folder)
    facts = {
        "name": NAME,
        "target": target,
        "version": hls4ml.__version__,
        "rate": sizing.pace.images_per_s(target.clock_mhz),
        "input": sizing.input,
        "input_bits": network.encoding.bits,
        "takes_numbers": isinstance(network.encoding, Numbers),
        "takes_features": isinstance(network.encoding, Sound),
        "scores": sizing.output,
        "outputs": outputs.get("outputs", [outputs]) if outputs else [],
    }
    for file in ("Makefile", "README.md"):
        (folder / file).write_text(render(__package__, file, **facts))
    return model


def write_vectors(network: Network, images: Codes, folder: Path) -> None:
    (folder / "tb_data").mkdir(exist_ok=True)
    np.savetxt(folder / "tb_data" / "tb_input_features.dat", images.reshape(len(images), -1), "%d")
    np.savetxt(folder / "tb_data" / "tb_output_predictions.dat", golden.run(network, images), "%d")


def size_for(network: Network, target: Target) -> LayerList:
    fastest = _fastest(network)
    if target.rate == "max":
        return LayerList(network, fastest)
    cycles = int(target.clock_mhz * 1e6 / (target.rate or DEFAULT_RATE))
    if target.rate and cycles < fastest.cycles_per_image:
        raise DoesNotFit(
            f"hls4ml's streaming layers cannot reach {target.rate:,.0f} samples a second at {target.clock_mhz:g} MHz; "
            f"--rate {int(fastest.images_per_s(target.clock_mhz))} is the most"
        )
    sized = LayerList(network, Pace(max(cycles, fastest.cycles_per_image)))
    while not target.rate and sized.multipliers > max(_DEFAULT_MULTIPLIERS, len(sized.nodes)):
        sized = LayerList(network, Pace(math.ceil(_SLOWING * sized.pace.cycles_per_image)))
    return sized


def _fastest(network: Network) -> Pace:
    """The highest rate at which the tools' limits hold."""

    def keeps_pace(cycles: int) -> bool:
        return LayerList(network, Pace(cycles)).keeps_pace

    least = Pace.without_reuse(network.graph).cycles_per_image
    if keeps_pace(least):
        return Pace(least)
    # At the last of these, a node has a cycle for each input of each window, and so one multiplier for each output.
    candidates = range(least, least * (MOST_PARTITIONED + 1))
    return Pace(least + bisect_left(candidates, True, key=keeps_pace))


def _converted(described: LayerList, folder: Path, target: Target) -> ModelGraph:
    config = hls4ml.utils.config.create_config(
        output_dir=str(folder),
        project_name=NAME,
        backend=target.backend,
        io_type="io_stream",
        part=target.part,
        clock_period=round(1000 / target.clock_mhz, 3),
    )
    defaults = {"Precision": "ap_fixed<32,32>", "ReuseFactor": 1, "Strategy": "Resource"}
    config["TraceOutput"] = True  # C simulation then logs each layer, which locates a mismatch.
    config["HLSConfig"] = {"Model": defaults, "LayerName": described.settings}
    with contextlib.redirect_stdout(io.StringIO()):
        model = ModelGraph.from_layer_list(config, list(described.nodes.values()))
    for node in model.get_layers():
        extend(node)
        for name, variable in node.variables.items():
            if variable.pragma:
                variable.pragma = ("stream", described.depths.get(name, LEAST_DEPTH))
                variable.type.n_elem = described.streams[name].values_per_beat
    require_within_limits(model, described.layer_of_node)
    return model


def _log_whole_scores(bench: Path) -> None:
    """hls4ml's test bench would log only six digits of a score."""
    opens_log = "std::ofstream fout(RESULTS_LOG);"
    bench.write_text(bench.read_text().replace(opens_log, f"{opens_log}\n    fout.precision(12);"))
