"""Runs an exported ONNX file in onnxruntime and holds it to the golden model."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ..core.checks import Check, LayerOutputs, require_equal
from ..core.encoding import Codes
from ..core.graph import INPUT
from ..core.network import Network
from ..core.system.onnx_runtime import open_session
from ..core.system.programs import cores
from .nodes import as_input
from .writer import zero_point

_BATCH = 16


def onnx_scores(path: Path, images: Codes, network: Network | None = None) -> NDArray[Any]:
    """A file with an input map needs its `network`, which turns the uint8 values back into floats."""
    return run_in_batches(path.read_bytes(), as_input(network, images) if network else images.transpose(0, 3, 1, 2))


def run_in_batches(model: bytes, inputs: NDArray[Any]) -> NDArray[Any]:
    """A batch for each core: onnxruntime keeps most integer operators to one thread."""
    session = open_session(model, threads=1)

    def run_batch(start: int) -> NDArray[Any]:
        return session.run(None, {INPUT: np.ascontiguousarray(inputs[start : start + _BATCH])})[0]

    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(run_batch, range(0, len(inputs), _BATCH))))


def check_onnx(path: Path, network: Network, images: Codes) -> Check:
    def layer_outputs(image: int) -> LayerOutputs:
        model, hidden = onnx.load(path), [layer.name for layer in network.graph.layers[:-1]]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
        _, *tensors = open_session(model.SerializeToString()).run(
            None, {INPUT: as_input(network, images[image : image + 1])}
        )
        return {
            name: tensor.transpose(0, 2, 3, 1).astype(np.int64) - zero_point(network.ranges[name])
            for name, tensor in zip(hidden, tensors, strict=True)
        }

    return require_equal("ONNX", network, images, onnx_scores(path, images, network), layer_outputs)
