"""The golden model's speed beside onnxruntime on our ONNX file, and its memory on ten times the images."""

import argparse
import tempfile
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from evo_export.core import golden, load_model
from evo_export.core.vectors import synthetic_images
from evo_export.export import onnx_scores, to_onnx
from unseen import random_graphs, untrained_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="besides three random networks")
    arguments = parser.parse_args()
    models = {path: load_model(path) for path in arguments.models}
    models |= {f"random, {graph.input_shape}": untrained_model(graph) for graph in random_graphs(3, seed=300)}
    print("| network | golden, images/s | onnxruntime | peak MB for 2,000 and 20,000 images |\n|---|---|---|---|")
    for name, model in models.items():
        images = np.tile(synthetic_images(model.network.graph.input_shape, 100), (200, 1, 1, 1))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.onnx")
            path.write_bytes(to_onnx(model.network).SerializeToString())
            calls = partial(golden.run, model.network, images[:2000]), partial(onnx_scores, path, images[:2000])
            ours, theirs = (2000 / min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
        peaks = []
        for count in (2000, 20_000):
            tracemalloc.start()
            golden.run(model.network, images[:count])
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
            tracemalloc.stop()
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {', '.join(peaks)} |", flush=True)


if __name__ == "__main__":
    main()
