"""Synthetic anomalies: corrupted copies of normal samples, which a detector learns to tell from the real ones."""

import numpy as np
from numpy.random import Generator

from ..core.encoding import FULL_SCALE, Scaled


def corrupted(normal: Scaled, count: int, rng: Generator) -> Scaled:
    samples = normal[rng.integers(len(normal), size=count)].astype(np.float32)
    others = normal[rng.integers(len(normal), size=count)]
    swapped = rng.random(samples.shape) < rng.uniform(0.1, 0.6, (count, 1, 1, 1))
    noise = rng.normal(0, 1, samples.shape) * normal.std(axis=0) * rng.uniform(0, 3, (count, 1, 1, 1))
    return (np.where(swapped, others, samples) + noise).clip(0, FULL_SCALE).astype(normal.dtype)
