"""The weight steps that hardware can undo cheaply."""

import numpy as np

from ..core.network import MULTIPLIER_BITS, Integers, Interval
from .rounding import Floats, nearest

# Weight steps are picked so that each rescale is 5 to 10 times a power of two. That costs no accuracy,
# and a requantiser then needs one adder where it would need a DSP.
SMALL_MULTIPLIER = 5
_CLIPS = np.geomspace(1.15, 0.12, 20)
_MOST_WEIGHTS = 2048


def as_fraction(rescales: Floats, least: int = SMALL_MULTIPLIER) -> tuple[Integers, Integers]:
    """The nearest multipliers from `least` to twice that, and their shifts."""
    shifts = -np.floor(np.log2(rescales / least)).astype(np.int64).clip(max=-1)
    return np.rint(np.ldexp(rescales, shifts)).clip(max=(1 << MULTIPLIER_BITS) - 1).astype(np.int64), shifts


def on_grid(rescales: Floats) -> Floats:
    multipliers, shifts = as_fraction(rescales)
    return np.ldexp(multipliers, -shifts)


def covering_steps(rows: Floats, bits: int) -> Floats:
    """For each row, the finest step that clips no weight."""
    low, high = Interval.of_weights(bits)
    return np.maximum(rows.max(axis=1) / high, rows.min(axis=1) / low).astype(np.float64)


def least_error_steps(rows: Floats, bits: int, finest: Floats) -> Floats:
    """For plain rounding."""
    clips = _CLIPS if bits < 6 else _CLIPS[:1]
    candidates = on_grid(np.maximum(clips[:, None] * covering_steps(rows, bits), finest))
    sample = rows[:, np.random.default_rng(0).permutation(rows.shape[1])[:_MOST_WEIGHTS]]
    errors = [
        np.square(nearest(sample / step, bits) * step - sample).sum(axis=1, where=sample != 0)
        for step in candidates.astype(rows.dtype)[..., None]
    ]
    return candidates[np.argmin(errors, 0), np.arange(len(rows))]
