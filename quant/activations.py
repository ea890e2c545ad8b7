"""Chooses the scales of a layer's activations, and fills the tables of activation functions."""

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
from .levels import Floats
from .widths import MAX_BITS, Widths

_CLIPS = np.geomspace(1, 0.02, 36)  # shares of the largest value
_MOST_VALUES = 1 << 17
_FEWEST_PIXELS = 256
_MOST_COARSENING = 16
_IMPORTANT_QUANTILE = 0.9
_DEAD_CHANNEL = 1e-6  # of the widest channel's reach
_TINY = 1e-30


class ActivationFormat(NamedTuple):
    """A float value is an integer from `levels`, times its channel's scale."""

    scales: Floats
    levels: Interval

    def map_scales(self) -> Tensor:
        """The scales, shaped to multiply a batch of maps."""
        return torch.tensor(self.scales).float()[:, None, None]


def consumers(graph: Graph, name: str) -> list[Layer]:
    """The layers that compute on these values, behind any max-pools."""
    behind = (consumers(graph, each.name) if isinstance(each, MaxPool) else [each] for each in graph.readers(name))
    return [layer for layers in behind for layer in layers]


def output_bits(graph: Graph, name: str, widths: Widths) -> int:
    """Only what goes into a multiplier is worth narrowing."""
    multiplying = [each for each in consumers(graph, name) if isinstance(each, Weighted)]
    return max(map(widths.read_by, multiplying), default=MAX_BITS)


def choose_format(
    network: FloatNetwork, layer: Summing, values: Tensor, widths: Widths, per_channel: bool
) -> ActivationFormat:
    """Fits the float network's `values`. A scale for each channel is free, as it folds into the next weights."""
    readers = consumers(network.graph, layer.name)
    levels = Interval.of_width(output_bits(network.graph, layer.name, widths), signed=not layer.relu)
    reach = torch.maximum(values.amax((0, 2, 3)), -values.amin((0, 2, 3))).double().numpy()
    widest = min(float(reach.max()) or 1.0, max(map(_saturation, readers)))
    tables = [each for each in readers if isinstance(each, Lookup)]
    if per_channel and not tables:
        reach = _with_dead_channels(network, readers, reach, widest)
        reach *= _coarsening(network, readers, reach, widths)
    else:
        reach = np.full_like(reach, widest)
    # Where a table alone reads the values, only the error that is left behind it counts.
    effect = partial(activate, tables[0]) if tables and len(readers) == 1 else lambda values: values
    clip = _best_clip(values, reach / levels.high, levels, effect)
    return ActivationFormat(clip * reach / levels.high, levels)


def lookup_table(layer: Lookup, source: ActivationFormat, bits: int) -> tuple[Integers, float]:
    """The table's entries, and their scale."""
    inputs = torch.arange(source.levels.low, source.levels.high + 1) * source.scales[0]
    results = activate(layer, inputs).double().numpy()
    levels = Interval.of_width(bits, signed=bool(results.min() < 0))
    scale = float(abs(results).max()) / levels.high or 1.0
    return np.rint(results / scale).astype(np.int64), scale


def _saturation(reader: Layer) -> float:
    """The magnitude past which all values are the same to this reader."""
    if isinstance(reader, Lookup) and reader.function == "clip":
        return max(map(abs, reader.constants)) or math.inf
    return math.inf


def _with_dead_channels(network: FloatNetwork, readers: list[Layer], reach: Floats, widest: float) -> Floats:
    """A channel that was never active gets a range in which its readers' weights are no larger than the others'.

    Batch norm divides such a channel by next to nothing. Its weights would take all the levels, and leave the rest 0.
    """
    is_live = reach > _DEAD_CHANNEL * widest
    squares = np.full_like(reach, _TINY)
    for reader in _mixing(network.graph, readers):
        squares += np.square(network.parameters[reader.name].weights, dtype=np.float64).sum(axis=(0, 1, 2))
    gains = np.sqrt(squares)
    usual = np.median((reach * gains)[is_live]) if is_live.any() else math.inf
    return np.where(is_live, reach, (usual / gains).clip(_DEAD_CHANNEL * widest, widest))


def _mixing(graph: Graph, readers: list[Layer]) -> list[Weighted]:
    return [each for each in readers if isinstance(each, Weighted) and graph.groups(each) == 1]


def _coarsening(network: FloatNetwork, readers: list[Layer], reach: Floats, widths: Widths) -> Floats:
    """A channel that matters little to its readers gives up resolution, so that its weights there gain some."""
    mixing = _mixing(network.graph, readers)
    if len(mixing) < len(readers) or any(widths.read_by(each) < widths.of(each) for each in mixing):
        return np.ones_like(reach)
    importance = np.zeros_like(reach)
    for reader in mixing:
        squares = np.square(network.parameters[reader.name].weights * reach.astype(np.float32)).sum(axis=(1, 2))
        importance += (squares / (squares.sum(axis=1, keepdims=True) + _TINY)).sum(axis=0)
    ratio = (np.quantile(importance, _IMPORTANT_QUANTILE) + _TINY) / (importance + _TINY)
    # The importance is a square, and the two roundings share the difference equally.
    return (ratio**0.25).clip(1, _MOST_COARSENING)


def _best_clip(values: Tensor, scales: Floats, levels: Interval, effect: Callable[[Tensor], Tensor]) -> float:
    """The factor on `scales` that leaves the least squared error."""
    pixels = values.permute(0, 2, 3, 1).reshape(-1, len(scales))
    order = torch.randperm(len(pixels), generator=torch.Generator().manual_seed(0))
    pixels = pixels[order[: max(_FEWEST_PIXELS, _MOST_VALUES // len(scales))]]
    unit = torch.tensor(scales).float()
    wanted = effect(pixels)

    def error(clip: float) -> float:
        found = effect((pixels / (clip * unit)).round_().clamp_(*levels) * (clip * unit))
        return float(((found - wanted) / unit).square().sum())

    return min(_CLIPS.tolist(), key=error)
