"""Our float networks as other tools take them. It needs the `bench` extra."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from evo_export.core import Conv, Dense, FloatNetwork, MaxPool
from evo_export.data.parts import Samples
from torch import nn

Maker = Callable[..., nn.Module]


def as_sequential(
    network: FloatNetwork, conv: Maker = nn.Conv2d, linear: Maker = nn.Linear, relu: Maker = nn.ReLU
) -> nn.Sequential:
    """A chain of plain convolutions, pools and dense layers. It takes raw pixels, channels first."""
    modules: list[nn.Module] = []
    for layer in network.graph.layers:
        if isinstance(layer, MaxPool):
            modules.append(nn.MaxPool2d(layer.size))
            continue
        assert isinstance(layer, Conv | Dense)
        numbers = network.parameters[layer.name]
        weights: Any = torch.tensor(numbers.weights).permute(0, 3, 1, 2).contiguous()
        if isinstance(layer, Conv):
            size = tuple(weights.shape[2:])
            modules.append(conv(weights.shape[1], len(weights), size, padding=tuple(side // 2 for side in size)))
        else:
            weights = weights.flatten(1)
            modules += [nn.Flatten(), linear(weights.shape[1], len(weights), bias=True)]
        modules[-1].weight.data, modules[-1].bias.data = weights, torch.tensor(numbers.bias)
        modules += [relu()] * layer.relu
    return nn.Sequential(*modules).eval()


def batches(images: np.ndarray, size: int = 128) -> tuple[torch.Tensor, ...]:
    return torch.tensor(images).permute(0, 3, 1, 2).float().contiguous().split(size)


@torch.no_grad()
def module_accuracy(module: Callable[[torch.Tensor], torch.Tensor], samples: Samples) -> float:
    return float(
        (torch.cat([module(batch) for batch in batches(samples.inputs)]).argmax(1).numpy() == samples.targets).mean()
    )
