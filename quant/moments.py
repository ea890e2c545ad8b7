"""How a layer's operands vary together on calibration data, and how far they have drifted from the float network's."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..core.graph import Graph
from ..core.layers import Dense, Weighted
from ..train.operations import padded

_ROWS_WANTED = 30_000
_VALUES_IN_BATCH = 1 << 20
WIDEST_SPAN = 4096
"""Operands that make up for each other's errors; it keeps time and memory linear in a layer's size."""


class Moments:
    """The first axis of each tensor is the group of channels, of which most layers have one.

    `weights` is that axis by operands by outputs, without the holes of any dilation.
    The drift is what the float network's sums have over ours.
    """

    def __init__(
        self,
        graph: Graph,
        layer: Weighted,
        weights: Tensor,
        maps: tuple[Tensor, Tensor],
        pad: Tensor | None,
        widest: int = WIDEST_SPAN,
    ) -> None:
        """`maps` are the layer's input in the float network and in the integer one, in the same units."""
        count = weights.shape[1]
        parts = torch.arange(count).chunk(math.ceil(count / widest))
        self.spans = [slice(int(part[0]), int(part[-1]) + 1) for part in parts]
        self.covariances = [torch.zeros(len(weights), len(part), len(part)) for part in parts]
        self.drift_covariance = torch.zeros_like(weights)
        self.drift_mean = torch.zeros_like(weights[:, :1])
        self.rows = 0
        total = torch.zeros(len(weights), 1, count)
        centre = None
        for floats, integers in _operands(graph, layer, maps, pad):
            drift = floats.sub_(integers) @ weights
            # Sums about a rough mean lose fewer digits.
            centre = integers.mean(1, keepdim=True) if centre is None else centre
            integers -= centre
            self.rows += integers.shape[1]
            total += integers.sum(1, keepdim=True)
            self.drift_mean += drift.sum(1, keepdim=True)
            self.drift_covariance.baddbmm_(integers.mT, drift)
            for span, covariance in zip(self.spans, self.covariances, strict=True):
                covariance.baddbmm_(integers[..., span].mT, integers[..., span])
        offset = total / self.rows
        self.mean = offset + (0 if centre is None else centre)
        self.drift_mean /= self.rows
        self.drift_covariance.div_(self.rows).sub_(offset.mT @ self.drift_mean)
        for span, covariance in zip(self.spans, self.covariances, strict=True):
            covariance.div_(self.rows).baddbmm_(offset[..., span].mT, offset[..., span], alpha=-1)


def _operands(graph: Graph, layer: Weighted, maps: tuple[Tensor, Tensor], pad: Tensor | None) -> Iterator[list[Tensor]]:
    """Batches of the windows at seeded random places, from both maps."""
    window = graph.window(layer)
    source = graph.source_shape(layer)
    result = graph.shapes[layer.name]
    per_sample = min(result.pixels, math.ceil(_ROWS_WANTED / len(maps[0])))
    size = max(1, _VALUES_IN_BATCH // max(source.size, per_sample * math.prod(window.size) * source.channels))
    down, across = graph.dilation(layer)
    generator = torch.Generator().manual_seed(0)
    for batches in zip(*(values.split(size) for values in maps), strict=True):
        if isinstance(layer, Dense):
            yield [batch.permute(0, 2, 3, 1).flatten(1)[None].to(torch.float32, copy=True) for batch in batches]
            continue
        places = torch.rand(len(batches[0]), result.pixels, generator=generator).topk(per_sample).indices
        index = torch.arange(len(places))[:, None], places // result.width, places % result.width
        found = []
        for batch, outside in zip(batches, (pad, None if pad is None else pad.round()), strict=True):
            windows = padded(batch.float(), window.padding, outside)
            for axis in (0, 1):
                windows = windows.unfold(2 + axis, window.size[axis], window.stride[axis])
            rows = windows[..., ::down, ::across].permute(0, 2, 3, 4, 5, 1)[index].flatten(0, 1)
            found.append(rows.unflatten(3, (graph.groups(layer), -1)).movedim(3, 0).flatten(2))
        yield found
