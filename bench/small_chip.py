"""Deep networks on the iCEBreaker: each model's build by `throughput.py`, with the peak memory of all its processes.

A model is a .pt file; an ONNX file, which is quantised to C8F4 on seeded synthetic inputs; or `ds-cnn`, which is the
shape of MLPerf Tiny's keyword network with random weights. Further options go to `throughput.py`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from evo_export import flow
from evo_export.core import AveragePool, Conv, Graph, Shape
from evo_export.train.templates import chained
from imports import synthetic
from measuring import measured
from unseen import untrained_model

_CHANNELS = 64


def ds_cnn() -> Graph:
    layers = [Conv("conv1", (), ((10, 4),) * _CHANNELS, stride=(2, 2), padding=(4, 1, 5, 1))]
    for block in range(1, 5):
        layers.append(Conv(f"depthwise{block}", (), ((3, 3),) * _CHANNELS, depthwise=True))
        layers.append(Conv(f"pointwise{block}", (), ((1, 1),) * _CHANNELS))
    return chained(Shape(49, 10, 1), [*layers, AveragePool("average", (), (25, 5))], (), 12)


def model_file(model: str, folder: Path) -> Path:
    made = folder / "model.pt"
    if model == "ds-cnn":
        made.write_bytes(untrained_model(ds_cnn()).to_bytes())
    elif model.endswith(".onnx"):
        data, reading = synthetic(Path(model), folder)
        flow.quant(model, data, made, **reading)
    else:
        return Path(model).absolute()
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(__file__).with_name("throughput.py")
        model = model_file(arguments.model, Path(scratch))
        run = measured([sys.executable, script, model, "--board", "icebreaker", *options], Path())
    print(f"{run.output}{run.peak_bytes / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()
