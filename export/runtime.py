"""Runs an exported ONNX file in onnxruntime and holds it to the golden model."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ..core.checks import Check, LayerOutputs, require_equal
from ..core.encoding import Codes, Sound
from ..core.graph import INPUT
from ..core.network import Network
from ..core.system.batches import map_batches
from ..core.system.onnx_runtime import open_session
from .ends import as_values
from .writer import zero_point

_BATCH = 16


def onnx_scores(path: Path, images: Codes, network: Network | None = None) -> NDArray[Any]:
    """A file that takes numbers needs its `network`, which turns the codes back into values."""
    return run_file(path.read_bytes(), as_values(network, images) if network else images.transpose(0, 3, 1, 2))


def run_file(model: bytes, inputs: NDArray[Any]) -> NDArray[Any]:
    """The file's first output. Each core gets whole batches, as onnxruntime keeps integer operators to one thread."""
    session = open_session(model, threads=1)

    def scores(batch: NDArray[Any]) -> NDArray[Any]:
        return session.run(None, {INPUT: np.ascontiguousarray(batch)})[0]

    return np.concatenate(map_batches(scores, inputs, _BATCH))


def check_onnx(path: Path, network: Network, inputs: NDArray[Any]) -> Check:
    """`inputs` are codes, or for a sound model windows of samples."""
    is_sound = isinstance(network.encoding, Sound)
    images = network.encode(inputs) if is_sound else inputs
    values = inputs if is_sound else as_values(network, inputs)

    def layer_outputs(image: int) -> LayerOutputs:
        hidden = [layer.name for layer in network.graph.layers[:-1]]
        model = onnx.load(path)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
        feed = {INPUT: np.ascontiguousarray(values[image : image + 1])}
        _, *tensors = open_session(model.SerializeToString()).run([network.graph.output, *hidden], feed)
        return {
            name: tensor.transpose(0, 2, 3, 1).astype(np.int64) - zero_point(network.ranges[name])
            for name, tensor in zip(hidden, tensors, strict=True)
        }

    return require_equal("ONNX", network, images, run_file(path.read_bytes(), values), layer_outputs)
