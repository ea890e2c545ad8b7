"""A convolution, its pool, batch norm and ReLU, forward and backward.

A map is channels, pixels, lanes, and a batch is several maps. Each channel ends in an extra pixel of zeros. A table
names the pixel that each output pixel reads at each tap, so strides, padding and the way back are only other tables.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .vectors import LANES, filled, if_equal, if_greater, load, store, total

Floats = NDArray[np.float32]
Table = NDArray[np.int32]

TOGETHER = 4
"""Output channels that share each load of an input; their sums fill eight AVX2 registers."""
_PIXELS_PER_TILE = 8  # whose windows stay in the first-level cache while all output channels read them


def _compiled(kernel: Any) -> Any:
    try:
        return njit(kernel, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # neither the installation nor the home folder can be written to
        return njit(kernel, nogil=True, error_model="numpy")


@_compiled
def convolve(source: Floats, weights: Floats, spans: Table, table: Table, sums: Floats) -> None:
    """`spans` has the first input channel and the end, for each set of output channels and each tap."""
    last = len(sums) - 1
    for tile in range(0, len(table), _PIXELS_PER_TILE):
        for group in range(len(spans)):
            a = group * TOGETHER
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for pixel in range(tile, min(tile + _PIXELS_PER_TILE, len(table))):
                sum_a = sum_b = sum_c = sum_d = filled(0)
                for tap in range(table.shape[1]):
                    seen = table[pixel, tap]
                    if seen == source.shape[1] - 1:
                        continue
                    for channel in range(spans[group, tap, 0], spans[group, tap, 1]):
                        value = load(source, (channel, seen))
                        sum_a += value * load(weights, (a, tap, channel))
                        sum_b += value * load(weights, (b, tap, channel))
                        sum_c += value * load(weights, (c, tap, channel))
                        sum_d += value * load(weights, (d, tap, channel))
                store(sums, (a, pixel), sum_a)
                store(sums, (b, pixel), sum_b)
                store(sums, (c, pixel), sum_c)
                store(sums, (d, pixel), sum_d)


@_compiled
def correlate(source: Floats, sum_gradients: Floats, spans: Table, table: Table, gradient: Floats) -> None:
    """Adds to the weights' gradient, which has room for whole sets of output channels."""
    last = len(sum_gradients) - 1
    for tile in range(0, len(table) - 1, 64):
        for group in range(len(spans)):
            a = group * TOGETHER
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for channel in range(len(source)):
                for tap in range(table.shape[1]):
                    if not spans[group, tap, 1]:
                        continue
                    sum_a = sum_b = sum_c = sum_d = filled(0)
                    for pixel in range(tile, min(tile + 64, len(table) - 1)):
                        value = load(source, (channel, table[np.uintp(pixel), tap]))
                        sum_a += value * load(sum_gradients, (a, pixel))
                        sum_b += value * load(sum_gradients, (b, pixel))
                        sum_c += value * load(sum_gradients, (c, pixel))
                        sum_d += value * load(sum_gradients, (d, pixel))
                    gradient[a, tap, channel] += total(sum_a)
                    gradient[a + 1, tap, channel] += total(sum_b)
                    gradient[a + 2, tap, channel] += total(sum_c)
                    gradient[a + 3, tap, channel] += total(sum_d)


@_compiled
def convolve_depthwise(source: Floats, weights: Floats, taps: Table, table: Table, sums: Floats) -> None:
    """Each row of `taps` is a channel's count of taps, and then those taps."""
    for channel in range(len(sums)):
        for pixel in range(0, len(table), 2):
            other = min(pixel + 1, len(table) - 1)
            one = two = filled(0)
            for place in range(taps[channel, 0]):
                tap = np.uintp(taps[channel, place + 1])
                weight = load(weights, (channel, tap, 0))
                one += weight * load(source, (channel, table[np.uintp(pixel), tap]))
                two += weight * load(source, (channel, table[np.uintp(other), tap]))
            store(sums, (channel, pixel), one)
            store(sums, (channel, other), two)


@_compiled
def correlate_depthwise(source: Floats, sum_gradients: Floats, taps: Table, table: Table, gradient: Floats) -> None:
    for channel in range(len(sum_gradients)):
        for tap in taps[channel, 1 : 1 + taps[channel, 0]]:
            one = two = filled(0)
            for pixel in range(0, len(table) - 1, 2):
                one += load(sum_gradients, (channel, pixel)) * load(source, (channel, table[np.uintp(pixel), tap]))
                two += load(sum_gradients, (channel, pixel + 1)) * load(
                    source, (channel, table[np.uintp(pixel + 1), tap])
                )
            gradient[channel, tap, 0] += total(one + two)


@_compiled
def pool(sums: Floats, table: Table, pooled: Floats, winners: Floats) -> None:
    for channel in range(len(sums)):
        for pixel in range(len(table)):
            best, winner = load(sums, (channel, table[pixel, 0])), filled(0)
            for tap in range(1, table.shape[1]):
                value = load(sums, (channel, table[pixel, tap]))
                winner = if_greater(value, best, filled(tap), winner)
                best = if_greater(value, best, value, best)
            store(pooled, (channel, pixel), best)
            store(winners, (channel, pixel), winner)


@_compiled
def unpool(sum_gradients: Floats, table: Table, winners: Floats, spread: Floats) -> None:
    """Windows must not overlap. Pixels that none of them covers are left as they are."""
    for channel in range(len(sum_gradients)):
        for pixel in range(len(table)):
            sum_gradient, winner = load(sum_gradients, (channel, pixel)), load(winners, (channel, pixel))
            for tap in range(table.shape[1]):
                store(spread, (channel, table[pixel, tap]), if_equal(winner, filled(tap), sum_gradient, filled(0)))


@_compiled
def normalise(sums: Floats, gain: Floats, bias: Floats, floor: float, epsilon: float, result: Floats) -> Floats:
    """Returns each channel's mean and variance."""
    maps, channels, pixels = sums.shape[0], sums.shape[1], sums.shape[2] - 1
    moments = np.empty((2, channels), np.float32)
    for channel in range(channels):
        # Sums about a sample keep their precision when the spread is small beside the mean.
        origin = sums[0, channel, pixels // 2, 0]
        first = second = filled(0)
        for index in range(maps):
            for pixel in range(pixels):
                value = load(sums, (index, channel, pixel)) + filled(-origin)
                first += value
                second += value * value
        offset = total(first) / (maps * pixels * LANES)
        mean, variance = origin + offset, max(0, total(second) / (maps * pixels * LANES) - offset**2)
        moments[0, channel], moments[1, channel] = mean, variance
        scale = gain[channel] / np.sqrt(variance + epsilon)
        times, plus, lowest = filled(scale), filled(bias[channel] - scale * mean), filled(floor)
        for index in range(maps):
            for pixel in range(pixels):
                value = load(sums, (index, channel, pixel)) * times + plus
                store(result, (index, channel, pixel), if_greater(lowest, value, lowest, value))
            store(result, (index, channel, pixels), filled(0))
    return moments


@_compiled
def denormalise(
    sum_gradients: Floats, sums: Floats, moments: Floats, gain: Floats, bias: Floats, floor: float, epsilon: float
) -> Floats:
    """Overwrites `sums` with their sum_gradients. Returns the gradients of the gain and the bias."""
    maps, channels, pixels = sums.shape[0], sums.shape[1], sums.shape[2] - 1
    gradients = np.empty((2, channels), np.float32)
    for channel in range(channels):
        mean, inverse = moments[0, channel], 1 / np.sqrt(moments[1, channel] + epsilon)
        scale = gain[channel] * inverse
        centre, times, cut = filled(-mean), filled(scale), filled(floor - bias[channel])
        first = second = zero = filled(0)
        for index in range(maps):
            for pixel in range(pixels):
                value = load(sums, (index, channel, pixel)) + centre
                sum_gradient = if_greater(value * times, cut, load(sum_gradients, (index, channel, pixel)), zero)
                first += sum_gradient
                second += sum_gradient * value
        gradients[0, channel], gradients[1, channel] = total(second) * inverse, total(first)
        share = -scale / (maps * pixels * LANES)
        tilt, level = filled(share * inverse * gradients[0, channel]), filled(share * gradients[1, channel])
        for index in range(maps):
            for pixel in range(pixels):
                value = load(sums, (index, channel, pixel)) + centre
                sum_gradient = if_greater(value * times, cut, load(sum_gradients, (index, channel, pixel)), zero)
                store(sums, (index, channel, pixel), sum_gradient * times + (value * tilt + level))
    return gradients
