"""What each multiplier costs in test accuracy, with rounding that knows its error."""

import argparse
import time
from pathlib import Path

import torch
from evo_export.core.mac import parse_macs
from evo_export.flow.inputs import Inputs
from evo_export.flow.shared_options import Reading
from evo_export.quant import Quantisation, Widths
from evo_export.train import float_scores
from measuring import accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model file, or an ONNX file")
    parser.add_argument("--data", required=True)
    parser.add_argument("--bits", default="C8F8")
    parser.add_argument("--mac", nargs="+", default=["exact", "mitchell,conv1=exact", "mitchell", "ilm:1", "ilm:2"])
    parser.add_argument("--fine-tune", type=float, default=0, help="epochs")
    parser.add_argument("--out", type=Path, help="a folder that keeps the models")
    arguments = parser.parse_args()
    given = Inputs(arguments.model, arguments.data, Reading())
    inputs, labels = given.dataset.test
    teacher = float_scores(given.floats, inputs)
    print(f"float: {accuracy(teacher, labels):.2%}")
    print("| `--mac` | accuracy | divergence from float | CPU s to quantise |\n|---|---|---|---|", flush=True)
    for mac in arguments.mac:
        how = Quantisation(
            Widths.parse(arguments.bits), macs=parse_macs(mac, given.floats.graph), epochs=arguments.fine_tune
        )
        began = time.process_time()
        model = given.quantised(given.floats, how)
        took = time.process_time() - began
        if arguments.out:
            (arguments.out / f"{Path(arguments.model).stem}-{mac}.pt").write_bytes(model.to_bytes())
        scores = model.scores(model.network.encoding.rounded(inputs))
        divergence = model.task.divergence(torch.tensor(scores).float(), torch.tensor(teacher))
        print(f"| `{mac}` | {accuracy(scores, labels):.2%} | {divergence:.4f} | {took:.0f} |", flush=True)


if __name__ == "__main__":
    main()
