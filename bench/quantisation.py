"""Points of test accuracy that quantising loses: the default, its parts, the thesis's method, and the peers."""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from evo_export.core import FloatNetwork
from evo_export.data import Dataset
from evo_export.flow.inputs import Inputs
from evo_export.flow.shared_options import Reading
from evo_export.quant import LINEAR, Method, Quantisation, Strategy, Widths, quantised_model
from evo_export.train import float_scores
from measuring import accuracy
from peers import as_sequential, batches, module_accuracy

PARTS = {
    "linear": LINEAR,
    "+ scales for each channel": Method(correct_bias=False, compensate=False),
    "+ bias correction": Method(compensate=False),
    "+ GPTQ": Method(),
}
PEER_IMAGES = 4096


@torch.no_grad()
def brevitas(floats: FloatNetwork, dataset: Dataset, widths: Widths, method: str) -> float:
    """Least-squares scales for each channel, the whole signed range, 8-bit activations, and bias correction."""
    from brevitas import nn, quant
    from brevitas.graph import calibrate, gpfq, gptq, qronos
    from brevitas.inject.enum import ScalingImplType, StatsOp

    def weights(bits: int) -> dict[str, object]:
        if bits > 1:
            return {
                "weight_quant": quant.Int8WeightPerChannelFloatMSE,
                "weight_bit_width": bits,
                "weight_narrow_range": False,
            }
        signs = quant.Int8WeightPerChannelFloat.let(
            quant_type="BINARY", scaling_impl_type=ScalingImplType.STATS, scaling_stats_op=StatsOp.AVE
        )
        return {"weight_quant": signs, "weight_bit_width": 1}

    makers = partial(nn.QuantConv2d, **weights(widths.conv)), partial(nn.QuantLinear, **weights(widths.dense))
    model = as_sequential(floats, *makers, nn.QuantReLU)
    images = batches(dataset.train.inputs[:PEER_IMAGES])
    with calibrate.calibration_mode(model):
        for batch in images[:8]:
            model(batch)
    model(images[0])  # which sets the weight scales
    modes = {"GPTQ": gptq.gptq_mode, "Qronos": partial(gpfq.gpfq_mode, algorithm_impl=qronos.Qronos)}
    if method in modes:
        with modes[method](model, act_order=True) as mode:
            for _ in range(mode.num_layers):
                for batch in images:
                    mode.model(batch)
                mode.update()
    with calibrate.bias_correction_mode(model):
        for batch in images[:8]:
            model(batch)
    return module_accuracy(model, dataset.test)


def onnxruntime_static(floats: FloatNetwork, dataset: Dataset) -> float:
    import onnxruntime
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    images = batches(dataset.train.inputs[:1024])

    class Reader(CalibrationDataReader):
        feeds = ({"x": batch.numpy()} for batch in images)

        def get_next(self) -> dict | None:
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        torch.onnx.export(
            as_sequential(floats), (images[0],), source, input_names=["x"], dynamic_shapes=[{0: "N"}], verbose=False
        )
        quantize_static(
            source, result, Reader(), per_channel=True, activation_type=QuantType.QUInt8, weight_type=QuantType.QUInt8
        )
        session = onnxruntime.InferenceSession(result)
    return module_accuracy(lambda batch: torch.tensor(session.run(None, {"x": batch.numpy()})[0]), dataset.test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        help="an ONNX file, or a model such as that of `evo-export train --data cifar10 --net lenet --epochs 15`",
    )
    parser.add_argument("--data", required=True)
    parser.add_argument("--bits", nargs="+", default=["C8F4", "C4F4", "C8F2", "C8F1"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--fine-tune", type=float, default=0, help="epochs")
    parser.add_argument("--parts", action="store_true", help="the default's parts, one after the other")
    parser.add_argument("--thesis", type=float, default=0, help="seconds of the published method")
    parser.add_argument("--brevitas", nargs="*", default=[], choices=["nearest", "GPTQ", "Qronos"])
    parser.add_argument("--onnxruntime", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    given = Inputs(arguments.model, arguments.data, Reading())
    floats = given.floats
    dataset = given.dataset
    start = accuracy(float_scores(floats, dataset.test.inputs), dataset.test.targets)
    print(f"float: {start:.2%}", flush=True)

    def ours(how: Quantisation, seed: int = 0) -> float:
        model = quantised_model(floats, dataset, seed, how)
        return accuracy(model.scores(model.network.encoding.rounded(dataset.test.inputs)), dataset.test.targets)

    def report(name: str, *runs: Callable[[], float]) -> None:
        began = time.process_time()
        lost = [100 * (start - run()) for run in runs]
        each = ", ".join(f"{points:.2f}" for points in lost)
        took = (time.process_time() - began) / len(runs)
        print(f"{name}: loses {statistics.mean(lost):.2f} ({each}); {took:.0f} CPU s each, with the test", flush=True)

    for widths in map(Widths.parse, arguments.bits):
        if arguments.seeds:
            how = Quantisation(widths, epochs=arguments.fine_tune)
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
            report(f"{widths} default", *(partial(ours, how, seed) for seed in seeds))
        for name, method in PARTS.items() if arguments.parts else ():
            report(f"{widths} {name}", partial(ours, Quantisation(widths, method)))
        if arguments.thesis:
            report(
                f"{widths} thesis",
                partial(ours, Quantisation(widths, Strategy(deadline=time.monotonic() + arguments.thesis))),
            )
        for method in arguments.brevitas:
            report(f"{widths} Brevitas {method}", partial(brevitas, floats, dataset, widths, method))
    if arguments.onnxruntime:
        report("8 bits onnxruntime", partial(onnxruntime_static, floats, dataset))


if __name__ == "__main__":
    main()
