"""Joins each command's options to the function that does its work."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from typing import Any

from . import (
    deployment,
    exports,
    hardware,
    inspection,
    microcontrollers,
    options,
    pipeline,
    pruning,
    quantising,
    searching,
    toolchain,
    training,
)
from .declaring import Options
from .reading import noting_reads
from .results import Result

_WORK: dict[object, Callable[[Any], Result]] = {}


def perform(chosen: Options) -> Result:
    """Runs the command that takes these options."""
    with noting_reads() as reads:
        result = _WORK[type(chosen)](chosen)
    return replace(result, data_read=reads[-1].plain()) if reads else result


def _command[**Parameters, Declared: Options](
    declared: Callable[Parameters, Declared], work: Callable[[Declared], Result]
) -> Callable[Parameters, dict[str, Any]]:
    """Python's form of a command: it has the parameters of the options' class, and returns a plain dict."""

    def command(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> dict[str, Any]:
        return perform(declared(*arguments, **keywords)).as_dict()

    _WORK[declared] = work
    command.__name__ = command.__qualname__ = work.__name__
    command.__doc__ = work.__doc__
    vars(command)["__signature__"] = signature(declared).replace(return_annotation=dict[str, Any])
    return command


run = _command(options.RunOptions, pipeline.run)
search = _command(options.SearchOptions, searching.search)
train = _command(options.TrainOptions, training.train)
quant = _command(options.QuantOptions, quantising.quant)
prune = _command(options.PruneOptions, pruning.prune)
evaluate = _command(options.EvalOptions, inspection.evaluate)
predict = _command(options.PredictOptions, inspection.predict)
info = _command(options.InfoOptions, inspection.info)
onnx = _command(options.OnnxOptions, exports.onnx)
hls = _command(options.HlsOptions, exports.hls)
rtl = _command(options.RtlOptions, hardware.rtl)
sim = _command(options.SimOptions, hardware.sim)
bitstream = _command(options.BitstreamOptions, deployment.bitstream)
infer = _command(options.InferOptions, deployment.infer)
c = _command(options.COptions, microcontrollers.c)
doctor = _command(options.DoctorOptions, toolchain.doctor)
