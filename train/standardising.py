"""The scaling that makes inputs easy to learn from. It is folded into the first layer afterwards."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import FULL_SCALE, Numbers, Sound
from ..data.dataset import Dataset

_MEASURED_VALUES = 1 << 22
_LEAST_SPREAD = FULL_SCALE / 100  # keeps a channel that hardly varies from being blown up


class Standardiser(NamedTuple):
    """The first layer learns from `(x - centre) * gain`, so a map is padded with `centre`. Both are by channel."""

    centre: NDArray[np.float32]
    gain: NDArray[np.float32]

    @classmethod
    def uniform(cls, channels: int, gain: float = 1 / FULL_SCALE) -> Standardiser:
        return cls(np.zeros(channels, np.float32), np.full(channels, gain, np.float32))

    @classmethod
    def fitted(cls, dataset: Dataset) -> Standardiser:
        """A signal is centred on the user's zero where its range holds that, and all else on its mean."""
        shape, encoding, inputs = dataset.shape, dataset.encoding, dataset.train.inputs
        if not isinstance(encoding, Numbers | Sound):
            return cls.uniform(shape.channels)
        values = inputs[: max(2, _MEASURED_VALUES // shape.size)].reshape(-1, shape.channels).astype(np.float64)
        centre = np.rint(values.mean(axis=0)).clip(0, FULL_SCALE)
        if isinstance(encoding, Numbers) and shape.pixels > 1:
            zero = np.rint(-np.array(encoding.low) / encoding.unit)
            centre = np.where((zero >= 0) & (zero <= FULL_SCALE), zero, centre)
        spread = np.maximum(values.std(axis=0), _LEAST_SPREAD)
        return cls(centre.astype(np.float32), (1 / spread).astype(np.float32))
