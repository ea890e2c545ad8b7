"""A signal without end, as hardware takes it: sample by sample, with an answer every hop.

A check's input is a run of consecutive windows. Each window goes through the golden model on its own, as in `predict`,
while the hardware gets every sample once.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .encoding import Codes, Numbers, Sound
from .errors import BadInput
from .network import Interval, Network
from .sound import SAMPLE_BITS
from .vectors import STORED_VECTORS, stored_vectors, synthetic_images, synthetic_sound

Windows = NDArray[np.integer]
"""Consecutive windows of one stream, as windows, samples, channels."""


@dataclass(frozen=True, eq=False)
class Stream:
    network: Network
    window: int
    hop: int
    channels: int
    values: Interval
    """The range of a raw sample. Where the data were no whole numbers, the samples are the encoding's codes."""

    @classmethod
    def of(cls, network: Network) -> Stream | None:
        """None for a model whose inputs come one at a time."""
        encoding = network.encoding
        shape = network.graph.input_shape
        if isinstance(encoding, Sound):
            window = encoding.front_end.samples_in(shape.width)
            hop = encoding.frames_per_hop * encoding.front_end.frame_step
            return cls(network, window, hop, 1, Interval.of_width(SAMPLE_BITS, signed=True))
        if not isinstance(encoding, Numbers) or encoding.hop is None:
            return None
        values = Interval.of_width(encoding.sample_bits or encoding.bits, signed=bool(encoding.sample_bits))
        return cls(network, shape.pixels, encoding.hop, shape.channels, values)

    @property
    def value_bytes(self) -> int:
        """What one value takes at a port and on a link: 1, 2 or 4."""
        return min(size for size in (1, 2, 4) if 8 * size >= self.values.bits)

    @property
    def value_type(self) -> np.dtype[Any]:
        return np.dtype(f"<{'i' if self.values.signed else 'u'}{self.value_bytes}")

    def samples_for(self, answers: int) -> int:
        return self.window + (answers - 1) * self.hop

    def windows(self, samples: NDArray[np.integer]) -> Windows:
        """Every whole window of some samples by channels, as a view."""
        return sliding_window_view(samples, self.window, axis=0)[:: self.hop].transpose(0, 2, 1)

    def has(self, windows: NDArray[Any]) -> bool:
        """Whether these are consecutive windows of some stream."""
        if windows.shape[1:] != (self.window, self.channels) or windows.dtype.kind not in "iu" or not len(windows):
            return False
        return self.values.holds(windows) and np.array_equal(windows[1:, : -self.hop], windows[:-1, self.hop :])

    def samples(self, windows: Windows) -> NDArray[np.integer]:
        """The stream that has these windows. Zeros fill any gaps between them."""
        gap = max(0, self.hop - self.window)
        later = np.pad(windows[1:, -self.hop :], [(0, 0), (gap, 0), (0, 0)])
        return np.concatenate([windows[0], later.reshape(-1, self.channels)]).astype(self.value_type)

    def codes(self, windows: Windows) -> Codes:
        """The network's input for each window."""
        encoding = self.network.encoding
        if isinstance(encoding, Sound):
            return encoding.front_end.features(windows[..., 0].astype(np.int16))[:, None]
        maps = windows.reshape(-1, *self.network.graph.input_shape)
        return encoding.encode(maps) if self.values.signed else maps.astype(encoding.code_type)

    def apart(self, values: NDArray[Any]) -> tuple[Windows, int]:
        """A stream that holds each of the user's windows whole, and the step at which they come among its own."""
        encoding = self.network.encoding
        codes = self.network.encode(values)  # This refuses the wrong shape.
        if isinstance(encoding, Sound):
            samples = encoding.samples(values).reshape(len(values), -1, 1)[:, : self.window]
        else:
            samples = (values if self.values.signed else codes).reshape(len(values), self.window, self.channels)
            if not self.values.holds(samples) or (samples != np.rint(samples)).any():
                raise BadInput(f"the core takes the sensor's own samples, as whole numbers of {self.values.bits} bits")
        step = -(-self.window // self.hop)
        spaced = np.pad(samples, [(0, 0), (0, step * self.hop - self.window), (0, 0)])
        return self.played(spaced, 1 + (len(values) - 1) * step), step

    def played(self, recordings: NDArray[Any], answers: int) -> Windows:
        """The first windows of the recordings, when those follow each other and start again as often as need be."""
        samples = np.resize(recordings, (self.samples_for(answers), self.channels))
        return self.windows(samples.astype(self.value_type))

    def values_of(self, codes: Codes) -> NDArray[Any]:
        """Samples that have about these codes. Sound has no such way back."""
        return np.rint(self.network.encoding.decode(codes)).clip(*self.values) if self.values.signed else codes

    def synthetic(self, answers: int) -> Windows:
        """Seeded windows, in which a signal reaches both ends of its range."""
        count = self.samples_for(answers)
        if isinstance(self.network.encoding, Sound):
            return self.played(synthetic_sound(count, self.network.encoding.front_end.frame_length), answers)
        images = synthetic_images(self.network.graph.input_shape, -(-count // self.window))
        scale = self.network.encoding.codes_per_unit
        samples = self.values_of(images * np.uint16(scale)).reshape(-1, self.channels)
        samples[:2] = np.array(self.values)[: len(samples), None]
        return self.played(samples, answers)


def hardware_vectors(network: Network) -> NDArray[Any]:
    """The inputs that every core's project carries: a stream's windows, or else the stored vectors."""
    stream = Stream.of(network)
    return stream.synthetic(STORED_VECTORS) if stream else stored_vectors(network)


def codes_of(network: Network, inputs: Codes | Windows) -> Codes:
    """The network's input, for what its hardware takes."""
    stream = Stream.of(network)
    return stream.codes(inputs) if stream else cast(Codes, inputs)
