"""Images verified a second, beside the same design under cocotb's Clock and cocotbext-axi."""

import argparse
import tempfile
import time
from pathlib import Path

from evo_export.core import load_model
from evo_export.data import load_dataset
from evo_export.rtl.plan import plan
from evo_export.sim import verify, write_project
from evo_export.sim.bench import Bench
from evo_export.sim.interface import Interface
from evo_export.sim.project import INTERFACE
from evo_export.targets import BOARDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--peer-images", type=int, default=300)
    arguments = parser.parse_args()
    network, images = load_model(arguments.model).network, load_dataset(arguments.data).test.inputs
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(plan(network, BOARDS["ulx3s-85f"]), folder)
        bench, started = Bench(folder, network, Interface.read(folder / INTERFACE), folder), time.monotonic()
        bench.build()
        print(f"build, which both share: {time.monotonic() - started:.0f} s", flush=True)

        peer, started = bench.prepare("axi_back_to_back", images[: arguments.peer_images]), time.monotonic()
        bench.execute([peer], arguments.peer_images)
        assert peer.failure() is None
        theirs = arguments.peer_images / (time.monotonic() - started)
        print(f"cocotb's Clock and cocotbext-axi: {theirs:.1f} images/s", flush=True)

        started = time.monotonic()
        result = verify(folder, network, images)
        ours = len(images) / (time.monotonic() - started)
        print(f"evo-export, stall and protocol tests included: {ours:.1f} images/s, {ours / theirs:.1f}x; {result}")


if __name__ == "__main__":
    main()
