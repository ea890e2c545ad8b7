"""Runs a folded float network."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..core.graph import INPUT, Conv, Layer, MaxPool
from ..core.network import FloatNetwork, Images

_BATCH = 250


def run_layer(network: FloatNetwork, layer: Layer, source: Tensor) -> Tensor:
    """Both tensors are images, rows, columns, channels."""
    planes = source.permute(0, 3, 1, 2)
    if isinstance(layer, MaxPool):
        return functional.max_pool2d(planes, layer.size).permute(0, 2, 3, 1)
    weights, bias = (torch.tensor(array) for array in vars(network.parameters[layer.name]).values())
    if isinstance(layer, Conv):
        sums = functional.conv2d(planes, weights.permute(0, 3, 1, 2), bias, padding="same").permute(0, 2, 3, 1)
    else:
        sums = functional.linear(source.flatten(1), weights.flatten(1), bias)[:, None, None]
    return sums.relu_() if layer.relu else sums


def float_trace(network: FloatNetwork, images: Images) -> dict[str, Tensor]:
    values = {INPUT: torch.tensor(images).float()}
    for layer in network.graph.layers:
        values[layer.name] = run_layer(network, layer, values[layer.inputs[0]])
    return values


def float_scores(network: FloatNetwork, images: Images) -> NDArray[np.float32]:
    batches = (float_trace(network, images[start : start + _BATCH]) for start in range(0, len(images), _BATCH))
    return torch.cat([batch[network.graph.output].flatten(1) for batch in batches]).numpy()
