"""Runs an exported ONNX file in onnxruntime and holds it to the golden model."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from ..core.checks import Check, LayerOutputs, require_equal
from ..core.graph import INPUT
from ..core.network import Images, Network
from ..core.programs import cores
from .writer import zero_point

_BATCH = 32


def onnx_scores(path: Path, images: Images) -> NDArray[np.int32]:
    session = _session(path.read_bytes())
    batches = (images[start : start + _BATCH] for start in range(0, len(images), _BATCH))
    return np.concatenate([_run(session, batch)[0] for batch in batches])


def check_onnx(path: Path, network: Network, images: Images) -> Check:
    def layer_outputs(image: int) -> LayerOutputs:
        model, hidden = onnx.load(path), [layer.name for layer in network.graph.layers[:-1]]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in hidden)
        _, *tensors = _run(_session(model.SerializeToString()), images[image : image + 1])
        return {
            name: tensor.transpose(0, 2, 3, 1).astype(np.int64) - zero_point(network.ranges[name])
            for name, tensor in zip(hidden, tensors, strict=True)
        }

    return require_equal("ONNX", network, images, onnx_scores(path, images), layer_outputs)


def _session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, images: Images) -> Any:
    return session.run(None, {INPUT: np.ascontiguousarray(images.transpose(0, 3, 1, 2))})
