"""Seeded synthetic inputs: they exercise a network without giving away anybody's data."""

import numpy as np

from .layers import Shape
from .network import Codes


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
    images[4:5], images[5:6] = 0, 255
    return images


def stored_vectors(shape: Shape) -> Codes:
    """The inputs that every exported project carries and every check includes."""
    return synthetic_images(shape, 8)
