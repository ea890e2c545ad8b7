"""The values that a weight can have, as its layer's multiplier sees them."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.mac import OPERANDS, Mac
from ..core.network import Integers, Interval

Floats = NDArray[np.floating]

_COUNTED_VALUES = 1 << 22
_LEAST_SHARE = 1e-9  # keeps the levels defined where a layer reads only zeros
_NEIGHBOURS = np.arange(-3, 4)  # the levels around the nearest that less noise could make up for


def nearest(values: Floats, bits: int) -> Floats:
    if bits == 1:
        return np.copysign(np.ones_like(values), values)
    low, high = Interval.of_weights(bits)
    return np.minimum(np.maximum(np.rint(values), low), high)


class Levels:
    """With the exact multiplier a level is the weight itself, and adds no noise."""

    usual_noise = 0.0
    """The variance that a product has beside its level's share, over its own mean square."""

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def best(self, wanted: Floats, noise_prices: Floats) -> Floats:
        """The levels with the least `(level - wanted)**2 + noise_prices * unusual_noise(level)`."""
        return nearest(wanted, self.bits)

    def unusual_noise(self, levels: Floats) -> Floats:
        """The variance that each level adds to a sum beyond the usual, over its operand's mean square."""
        return np.zeros_like(levels)

    def weights(self, fractional: Floats, levels: Floats) -> Floats:
        """Fractional weights whose nearest whole numbers give these levels, which `fractional` was rounded to."""
        return fractional


class ApproximateLevels(Levels):
    """An approximate product is its operand times a level near the weight, plus noise, on the layer's own operands.

    Mitchell's levels lie on a logarithmic grid and are mostly a little low. A power of two has the least noise.
    """

    def __init__(self, bits: int, mac: Mac, channel_shares: Floats) -> None:
        """`channel_shares` comes from `histograms`."""
        super().__init__(bits)
        low, high = Interval.of_weights(bits)
        whole = np.array([-1, 1]) if bits == 1 else np.arange(low, high + 1)
        # Of the weights that give the same products, the one that is nearest to them stands for all.
        whole = whole[np.argsort(abs(mac.product(1, whole) - whole), stable=True)]
        products, first = np.unique(mac.product(OPERANDS[:, None], whole), axis=1, return_index=True)
        shares = channel_shares.mean(axis=0) + _LEAST_SHARE
        power = shares @ np.square(OPERANDS)
        gains = (shares * OPERANDS) @ products / power
        noise = shares @ np.square(products - np.outer(OPERANDS, gains)) / power
        order = np.argsort(gains)
        self._whole = whole[first][order].astype(np.float32)
        self._levels = gains[order].astype(np.float32)
        self.usual_noise = float(noise.sum() / np.square(gains).sum())
        self._noise = (noise - self.usual_noise * np.square(gains))[order].astype(np.float32)

    def best(self, wanted: Floats, noise_prices: Floats) -> Floats:
        places = self._places(wanted)[..., None] + _NEIGHBOURS
        levels = self._levels.take(places, mode="clip")
        costs = np.square(wanted[..., None] - levels) + noise_prices[..., None] * self._noise.take(places, mode="clip")
        return np.take_along_axis(levels, costs.argmin(axis=-1, keepdims=True), axis=-1)[..., 0]

    def unusual_noise(self, levels: Floats) -> Floats:
        return self._noise[self._places(levels)]

    def weights(self, fractional: Floats, levels: Floats) -> Floats:
        return self._whole[self._places(levels)]

    def _places(self, levels: Floats) -> Integers:
        return np.searchsorted((self._levels[1:] + self._levels[:-1]) / 2, levels)


def mean_excess(mac: Mac, channel_shares: Floats) -> Floats:
    """For each channel, a table over the weights of what the product has over the exact one on average."""
    return channel_shares @ (mac.product(OPERANDS[:, None], OPERANDS) - np.outer(OPERANDS, OPERANDS))


def histograms(maps: Tensor) -> Floats:
    """For each channel, the share that each of `OPERANDS` has among its values."""
    values = maps[: max(1, _COUNTED_VALUES // maps[0].numel())].long() % len(OPERANDS)
    channels = values.shape[1]
    places = values + len(OPERANDS) * torch.arange(channels)[:, None, None]
    counts = torch.bincount(places.flatten(), minlength=channels * len(OPERANDS)).reshape(channels, -1).numpy()
    return counts / counts.sum(axis=1, keepdims=True)
