"""Draws training batches, and augments them with small shifts and mirroring."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..data.dataset import Dataset
from .operations import LANES

_FEWEST_STEPS_PER_EPOCH = 32
_SMALLEST_BATCH = 16  # batch norm is too noisy on fewer samples
_SMALLEST_BATCH_OF_VALUES = 64  # a net that fits values gains nothing from noisy steps
_SIDE_PER_SHIFT = 16  # a map moves by up to a sixteenth of its side
_SHIFTS_PER_BATCH = 8


def training_batch_size(largest: int, dataset: Dataset) -> int:
    """Small data gets small batches, and so more steps. A batch of maps fills whole SIMD lanes."""
    count = len(dataset.train.targets)
    smallest = _SMALLEST_BATCH_OF_VALUES if dataset.task.fits_values else _SMALLEST_BATCH
    size = min(largest, count, max(smallest, count // _FEWEST_STEPS_PER_EPOCH))
    fills_lanes = dataset.shape.pixels > 1 and count >= 2 * LANES
    return max(LANES, size - size % LANES) if fills_lanes else size


def batch_indices(dataset: Dataset, size: int, device: torch.device) -> Iterator[Tensor]:
    """Each batch's places in the training split, without end. The task may draw some samples more often."""
    count = len(dataset.train.targets)
    weights = dataset.task.sample_weights(dataset.train.targets)
    drawn = count - count % size
    while True:
        order = torch.randperm(count)[:drawn] if weights is None else _drawn_by(weights, drawn)
        yield from order.to(device).split(size)


def augmented(inputs: Tensor, mirror: bool, outside: Tensor) -> Tensor:
    """`outside` is each channel's value beyond the map.

    A batch is in random order, so its samples can share a few shifts, and its first half can be the mirrored one.
    """
    count, height, width, _ = inputs.shape
    if mirror:
        inputs = torch.cat([inputs[: count // 2].flip(2), inputs[count // 2 :]])
    down, across = height // _SIDE_PER_SHIFT, width // _SIDE_PER_SHIFT
    if not down and not across:
        return inputs
    padded = outside.repeat(count, height + 2 * down, width + 2 * across, 1)
    padded[:, down : down + height, across : across + width] = inputs
    parts = padded.chunk(_SHIFTS_PER_BATCH)
    rows, columns = (torch.randint(2 * reach + 1, (len(parts),)).tolist() for reach in (down, across))
    crops = zip(parts, rows, columns, strict=True)
    return torch.cat([part[:, row : row + height, column : column + width] for part, row, column in crops])


def _drawn_by(weights: NDArray[np.float64], count: int) -> Tensor:
    """Evenly spaced draws along the summed weights repeat and miss fewer samples than independent ones do."""
    ends = torch.tensor(weights).cumsum(0)
    places = (torch.arange(count) + torch.rand(1, dtype=ends.dtype)) * (ends[-1] / count)
    return torch.searchsorted(ends, places).clamp_(max=len(ends) - 1)[torch.randperm(count)]
