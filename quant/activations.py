"""What one integer step of each activation stands for."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.graph import Graph
from ..core.layers import Layer, Lookup, MaxPool, Summing, Weighted
from ..core.network import FloatNetwork, Integers, Interval
from ..train.operations import activate
from .rounding import Floats
from .widths import Widths

_CLIPS = np.geomspace(1, 0.02, 36)
_MOST_VALUES = 1 << 17
_MOST_COARSENING = 16


class Scale(NamedTuple):
    """The float value is the integer times its channel's step."""

    steps: Floats
    levels: Interval


def consumers(graph: Graph, name: str) -> list[Layer]:
    """The layers that compute on these values, behind any max-pools."""
    behind = (consumers(graph, each.name) if isinstance(each, MaxPool) else [each] for each in graph.readers(name))
    return [layer for layers in behind for layer in layers]


def output_bits(graph: Graph, name: str, widths: Widths) -> int:
    """Only what goes into a multiplier is worth narrowing."""
    return max((widths.read_by(each) for each in consumers(graph, name) if isinstance(each, Weighted)), default=8)


def choose_scale(network: FloatNetwork, layer: Summing, values: Tensor, widths: Widths, per_channel: bool) -> Scale:
    """From the float network's `values`. A step for each channel is free: it folds into the next weights."""
    readers = consumers(network.graph, layer.name)
    levels = Interval.of_width(output_bits(network.graph, layer.name, widths), signed=not layer.relu)
    reach = torch.maximum(values.amax((0, 2, 3)), -values.amin((0, 2, 3))).double().numpy()
    widest = min(float(reach.max()) or 1.0, max(map(_saturation, readers)))
    if per_channel and not any(isinstance(each, Lookup) for each in readers):
        reach = np.where(reach > 1e-6 * widest, reach, widest)
        reach *= _coarsening(network, readers, reach, widths)
    else:
        reach = np.full_like(reach, widest)
    only = readers[0] if len(readers) == 1 else None
    effect = partial(activate, only) if isinstance(only, Lookup) else lambda values: values
    return Scale(_best_clip(values, reach / levels.high, levels, effect) * reach / levels.high, levels)


def _saturation(reader: Layer) -> float:
    """The magnitude past which all values are the same to this reader."""
    is_clip = isinstance(reader, Lookup) and reader.function == "clip"
    return (max(map(abs, reader.constants)) or math.inf) if isinstance(reader, Lookup) and is_clip else math.inf


def lookup_table(layer: Lookup, source: Scale, bits: int) -> tuple[Integers, float]:
    """Its entries, and their step."""
    results = (
        activate(layer, torch.arange(source.levels.low, source.levels.high + 1) * source.steps[0]).double().numpy()
    )
    step = float(abs(results).max()) / Interval.of_width(bits, signed=bool(results.min() < 0)).high or 1.0
    return np.rint(results / step).astype(np.int64), step


def _coarsening(network: FloatNetwork, readers: list[Layer], reach: Floats, widths: Widths) -> Floats:
    """A channel that matters little to its readers gives up resolution, so that its weights there gain some."""
    mixing = [each for each in readers if isinstance(each, Weighted) and not each.depthwise]
    if len(mixing) < len(readers) or any(widths.read_by(each) < widths.of(each) for each in mixing):
        return np.ones_like(reach)
    importance = np.zeros_like(reach)
    for reader in mixing:
        squares = np.square(network.parameters[reader.name].weights * reach.astype(np.float32)).sum(axis=(1, 2))
        importance += (squares / (squares.sum(axis=1, keepdims=True) + 1e-30)).sum(axis=0)
    ratio = (np.quantile(importance, 0.9) + 1e-30) / (importance + 1e-30)
    return (ratio**0.25).clip(1, _MOST_COARSENING)


def _best_clip(values: Tensor, steps: Floats, levels: Interval, effect: Callable[[Tensor], Tensor]) -> float:
    pixels = values.permute(0, 2, 3, 1).reshape(-1, len(steps))
    generator = torch.Generator().manual_seed(0)
    pixels = pixels[torch.randperm(len(pixels), generator=generator)[: max(256, _MOST_VALUES // len(steps))]]
    unit, wanted = torch.tensor(steps).float(), effect(pixels)

    def error(clip: float) -> float:
        found = effect((pixels / (clip * unit)).round_().clamp_(*levels) * (clip * unit))
        return float(((found - wanted) / unit).square().sum())

    return min(_CLIPS.tolist(), key=error)
