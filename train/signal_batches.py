"""Varies a batch of signals, as samples, one row, steps, channels."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..core.encoding import FULL_SCALE
from ..data.augmentations import Augmentation
from ..data.dataset import Dataset
from .standardising import Standardiser

_CODES_PER_DB = 2
_HISS_BELOW_PEAK_DB = (30, 60)
_HISS_DEVIATION_DB = 3  # about that of a band's level from one frame of noise to the next


def signal_variation(
    dataset: Dataset, standardiser: Standardiser, device: torch.device
) -> Callable[[Tensor], Tensor] | None:
    """What a search has chosen for this data, or else the default. It is None unless the data has signals."""
    if not dataset.augmentations:
        return None
    centre, gain = (torch.as_tensor(values, device=device) for values in standardiser)
    return partial(varied, how=dataset.augmentation or dataset.augmentations[0], centre=centre, spread=1 / gain)


def varied(inputs: Tensor, how: Augmentation, centre: Tensor, spread: Tensor) -> Tensor:
    """`centre` is each channel's zero, and `spread` its standard deviation."""
    signals = _resampled(inputs[:, 0].float(), how)
    count, _, channels = signals.shape
    if how.gain or how.inverts:
        gains = (how.gain * _either_way(signals, count, 1, 1)).exp()
        if how.inverts:
            gains[: count // 2] *= -1  # a batch is in random order
        signals = (signals - centre) * gains + centre
    if how.offset:
        signals += how.offset * spread * _either_way(signals, count, 1, channels)
    if how.loudness_db:
        signals = _louder(signals, how.loudness_db)
    if how.hiss:
        signals[: count // 2] = _with_hiss(signals[: count // 2])
    # Codes stay codes, since a recorded step and the integer layers take one type of input.
    return signals[:, None] if inputs.is_floating_point() else signals[:, None].round_().clamp_(0, FULL_SCALE).byte()


def _resampled(signals: Tensor, how: Augmentation) -> Tensor:
    """Reads each signal at shifted and stretched times. Beyond its ends it keeps its first and last values."""
    count, steps, channels = signals.shape
    times = torch.linspace(-0.5, 0.5, steps, device=signals.device)
    shift, stretch, waver, phase = _either_way(signals, 4, count, 1)
    if not how.stretch:
        # Whole steps need no interpolation, which would dull the highest frequencies.
        places = torch.arange(steps, device=signals.device) + (how.shift * steps * shift).round().long()
        return signals.gather(1, places.clamp_(0, steps - 1)[..., None].expand(-1, -1, channels))
    wavering = how.stretch * waver * torch.sin(math.tau * (times + phase)) / math.tau
    moved = times * (how.stretch * stretch).exp() + how.shift * shift + wavering
    places = ((moved + 0.5) * (steps - 1)).clamp_(0, steps - 1)[..., None]
    before = places.long().clamp_(max=steps - 2)
    indices = before.expand(-1, -1, channels)
    return torch.lerp(signals.gather(1, indices), signals.gather(1, indices + 1), places - before)


def _louder(codes: Tensor, decibels: float) -> Tensor:
    """Codes are logarithms, so a gain adds to them. Silence stays silent."""
    count, _, bands = codes.shape
    level, tilt = _either_way(codes, 2, count, 1, 1)
    change = _CODES_PER_DB * decibels * (level + tilt * torch.linspace(-0.5, 0.5, bands, device=codes.device))
    return (codes + change * codes.sign()).clamp_(0, FULL_SCALE)


def _with_hiss(codes: Tensor) -> Tensor:
    below_peak = codes.new_empty(len(codes), 1, 1).uniform_(*_HISS_BELOW_PEAK_DB)
    noise = _HISS_DEVIATION_DB * torch.randn_like(codes) - below_peak
    return torch.maximum(codes, codes.amax((1, 2), keepdim=True) + _CODES_PER_DB * noise)


def _either_way(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)
