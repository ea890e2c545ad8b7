"""Seconds for each quick command, through the command line and through Python, on untrained networks."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

from evo_export import flow
from evo_export.core import Shape
from evo_export.search.genome import Space
from evo_export.train import TEMPLATES
from unseen import random_graphs, untrained_model

SPACES = (
    Space(TEMPLATES["lenet"], Shape(12, 12, 1), 10, max_mults=30_000),
    Space(TEMPLATES["five-layer"], Shape(32, 32, 3), 10, max_mults=2_400_000),
)
COMMANDS = ("info", "onnx", "hls", "sim")


def seconds(call: Callable[[], object]) -> str:
    started = time.monotonic()
    call()
    return f"{time.monotonic() - started:.1f}"


def main() -> None:
    print(f"| multiplications | {' | '.join(COMMANDS)} |\n|---|{'---|' * len(COMMANDS)}")
    for graph in random_graphs(len(SPACES), seed=400, spaces=SPACES):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            Path("m.pt").write_bytes(untrained_model(graph).to_bytes())
            cells = [f"{flow.info('m.pt')['mults']:,}"]
            for name in COMMANDS:
                line = [Path(sys.executable).parent / "evo-export", name, "--model", "m.pt"]
                calls = (
                    partial(subprocess.run, line, check=True, capture_output=True),
                    partial(getattr(flow, name), "m.pt"),
                )
                cells.append(" / ".join(map(seconds, calls)))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
