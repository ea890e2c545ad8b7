"""The exported folder: the core's Verilog, and a cocotb bench that runs without evo-export."""

from pathlib import Path

import numpy as np

from ..core import golden
from ..core.encoding import Codes
from ..core.network import Network
from ..core.system.templates import render
from ..core.vectors import stored_vectors
from ..rtl.plan.core_plan import Plan
from ..rtl.verilog import DEFAULT_NAME, core_verilog, primitive_models
from .interface import Interface

BENCH = "bench"
INTERFACE = Path(BENCH, "bench.json")
_BENCH_FILES = ("harness.sv", "harness.vlt", "test_core.py", "run_bench.py", "verilate.py")


def write_project(plan: Plan, folder: Path, name: str = DEFAULT_NAME) -> None:
    (folder / f"{name}.v").write_text(core_verilog(plan, name))
    interface, models = Interface.of(plan, name), primitive_models(plan)
    write_bench(interface, plan.network, folder)
    for file, text in models.items():
        (folder / BENCH / file).write_text(text)
    if interface.load_words:
        np.savetxt(folder / "weights.hex", plan.load_image(), "%04x")
    (folder / "Makefile").write_text(render(__package__, "Makefile"))


def write_readme(plan: Plan, folder: Path, latency_cycles: int) -> None:
    facts = vars(Interface.read(folder / INTERFACE)) | {"latency": latency_cycles, "cells": primitive_models(plan)}
    (folder / "README.md").write_text(render(__package__, "README.md", plan=plan, graph=plan.network.graph, **facts))


def write_bench(interface: Interface, network: Network, folder: Path) -> None:
    (folder / BENCH).mkdir(exist_ok=True)
    for file in _BENCH_FILES:
        (folder / BENCH / file).write_text(render(__package__, file, **vars(interface)))
    (folder / INTERFACE).write_text(interface.to_json())
    write_vectors(network, stored_vectors(network), folder / BENCH / "vectors.npz")


def write_vectors(network: Network, images: Codes, path: Path) -> None:
    np.savez(path, images=images, scores=golden.run(network, images))
