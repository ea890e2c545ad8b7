"""Seeded synthetic inputs: they exercise a network without giving away anybody's data."""

import numpy as np
from numpy.typing import NDArray

from .encoding import Codes
from .layers import Shape
from .network import Network

STORED_VECTORS = 8
_BLACK, _WHITE = 4, 5  # their places among the images
_SOUND_LEVELS = (3000, 50_000, 200, 0, 0, 1, 15_000, 20, 800)


def synthetic_images(shape: Shape, count: int, seed: int = 0) -> Codes:
    """Smooth shapes, shapes on black, noise and two-level noise in turn; then one black and one white image."""
    random = np.random.RandomState(seed)
    rows, columns = np.mgrid[: shape.height, : shape.width, :1][:2] / max(shape.height, shape.width)
    images = np.empty((count, *shape), np.uint8)
    for index in range(count):
        down, across, phase = random.normal(0, 7, (3, 4, 1, 1, shape.channels))
        waves = np.sin(down * rows + across * columns + phase).mean(axis=0)
        noise = random.uniform(-1, 1, shape)
        patterns = (0.5 + 0.8 * waves + 0.1 * noise, 2.5 * waves + 0.2 * noise, (1 + noise) / 2, np.sign(noise))
        images[index] = np.rint(255 * patterns[index % len(patterns)].clip(0, 1))
    images[_BLACK : _BLACK + 1] = 0
    images[_WHITE : _WHITE + 1] = 255
    return images


def synthetic_codes(network: Network, count: int) -> Codes:
    """Those images at the width of the network's input, with noise in the bits past the eighth."""
    encoding = network.encoding
    images = synthetic_images(network.graph.input_shape, count).astype(encoding.code_type)
    fractions = np.random.RandomState(0).randint(encoding.codes_per_unit, size=images.shape).astype(images.dtype)
    fractions[_BLACK : _BLACK + 1] = 0
    fractions[_WHITE : _WHITE + 1] = encoding.codes_per_unit - 1
    return images * encoding.code_type(encoding.codes_per_unit) + fractions


def stored_vectors(network: Network) -> Codes:
    """The inputs that every exported project carries and every check includes."""
    return synthetic_codes(network, STORED_VECTORS)


def synthetic_sound(count: int, stretch: int) -> NDArray[np.int16]:
    """Tones in noise. Every `stretch` samples the pitch changes, and the level, from clipping to silence."""
    random = np.random.RandomState(0)
    stretches = -(-count // stretch)
    tones = np.sin(random.uniform(0, np.pi, (stretches, 1)) * np.arange(stretch))
    noise = random.uniform(-1, 1, tones.shape) * random.uniform(0, 1, (stretches, 1))
    levels = np.resize(_SOUND_LEVELS, (stretches, 1))
    limits = np.iinfo(np.int16)
    return np.rint((tones + noise) * levels).clip(limits.min, limits.max).astype(np.int16).ravel()[:count]
