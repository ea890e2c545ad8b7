"""The golden model of the sound front end: 16-bit samples to log-mel codes, in integers alone.

Every value fits 32 signed bits, and all that lasts from one step to the next fits 16, the bands' energies aside.
docs/arithmetic.md gives the rules.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .errors import BadInput

SAMPLE_BITS = 16
FRAME_LENGTHS = (64, 128, 256, 512, 1024)
MOST_BANDS = 128
SAMPLE_RATES = range(1000, 96_001)
RANGES_DB = range(40, 125)
"""At 124 dB the loudest band that a frame can hold just fits a code."""

COSINE_BITS = 14
"""The fraction bits of a cosine."""
WEIGHT_BITS = 4
FULL_WEIGHT = 1 << WEIGHT_BITS
"""The top of a mel band's triangle."""
CODES_PER_OCTAVE = 6
"""Twice the energy is six codes more, so a code is half a decibel."""
MANTISSA_BITS = 4
LOG_FRACTIONS = (0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6)
"""`round(6 * log2(1 + (m + 0.5) / 16))` for the four bits `m` after an energy's leading one."""
_FULL_SCALE_SINE = 178  # the logarithm, in codes, of the energy of a full-scale sine at the top of a band

_VALUES_AT_ONCE = 1 << 16  # keeps the transform's arrays in cache

Samples = NDArray[np.int16]
Words = NDArray[np.int32]


@dataclass(frozen=True, kw_only=True)
class LogMel:
    """The sizes of a front end, its tables and its arithmetic. Lengths are in samples."""

    sample_rate: int
    frame_length: int = 256
    frame_step: int = 128
    bands: int = 20
    range_db: int = 110
    """How far code 0 lies below a full-scale sine."""

    def __post_init__(self) -> None:
        most_bands = min(MOST_BANDS, self.frame_length // 4)
        rules = {
            f"a rate of {SAMPLE_RATES[0]:,} to {SAMPLE_RATES[-1]:,} Hz": self.sample_rate in SAMPLE_RATES,
            f"a frame length that is one of {FRAME_LENGTHS}": self.frame_length in FRAME_LENGTHS,
            "a step from an eighth of a frame to a whole one": 1
            <= 8 * self.frame_step / max(1, self.frame_length)
            <= 8,
            f"2 to {most_bands} bands for frames of {self.frame_length}": 2 <= self.bands <= most_bands,
            f"a range of {RANGES_DB[0]} to {RANGES_DB[-1]} dB": self.range_db in RANGES_DB,
        }
        for rule, holds in rules.items():
            if not holds:
                raise BadInput(f"the sound front end needs {rule}")

    @property
    def stages(self) -> int:
        return self.frame_length.bit_length() - 1

    @property
    def frame_mults(self) -> int:
        """For each sample: one for the window, one in each stage, one for its square and one for the bands."""
        return self.frame_length * (self.stages + 3)

    @property
    def code_offset(self) -> int:
        return 2 * self.range_db - _FULL_SCALE_SINE

    def frames_in(self, samples: int) -> int:
        return max(0, 1 + (samples - self.frame_length) // self.frame_step)

    def samples_in(self, frames: int) -> int:
        return self.frame_length + (frames - 1) * self.frame_step

    @cached_property
    def cosines(self) -> Words:
        """A whole turn, in `frame_length` steps. It is also the Hann window's source."""
        turn = 2 * np.pi * np.arange(self.frame_length) / self.frame_length
        return np.rint(np.cos(turn) * (1 << COSINE_BITS)).astype(np.int32)

    @cached_property
    def positions(self) -> Words:
        """Each bin's place on the mel scale, up to half the rate. Band `b` has its top at `16 * (b + 1)`.

        The scale starts at bin 1, as far as a constant offset leaks, so no band hears one. No two neighbours lie
        more than 16 apart, so no band is empty.
        """
        bins = np.arange(self.frame_length // 2 + 1).clip(min=1)
        mels = np.log1p(bins * self.sample_rate / self.frame_length / 700)
        places = FULL_WEIGHT * (self.bands + 1) * (mels - mels[0]) / (mels[-1] - mels[0])
        return np.rint(np.minimum(places, FULL_WEIGHT * (bins - 1)))[:-1].astype(np.int32)

    @cached_property
    def weights(self) -> Words:
        """The triangles, as bands by bins."""
        tops = FULL_WEIGHT * np.arange(1, self.bands + 1, dtype=np.int32)
        return (FULL_WEIGHT - abs(self.positions - tops[:, None])).clip(min=0)

    def features(self, samples: Samples) -> NDArray[np.uint8]:
        """The codes of every whole frame of each recording, as recordings, frames, bands."""
        count = self.frames_in(samples.shape[1])
        codes = np.empty((len(samples), count, self.bands), np.uint8)
        if not count:
            return codes
        frames = sliding_window_view(samples, self.frame_length, axis=1)[:, :: self.frame_step]
        at_once = _VALUES_AT_ONCE // self.frame_length
        recordings = max(1, at_once // count)
        for first in range(0, len(samples), recordings):
            for start in range(0, count, at_once):
                part = np.s_[first : first + recordings, start : start + at_once]
                columns = np.ascontiguousarray(frames[part].reshape(-1, self.frame_length).T, np.int32)
                codes[part] = self._codes(columns).T.reshape(codes[part].shape)
        return codes

    # From here on a frame is a column.

    def _codes(self, frames: Words) -> Words:
        headroom = _headroom(frames)
        normalised = (frames << headroom) >> 1
        windowed = _halved_sum(normalised, -self.cosines[:, None] * normalised)
        return self._logarithms(self._energies(self._hartley(windowed)), headroom)

    def _hartley(self, frames: Words) -> Words:
        """The Hartley transform over the length. It gives a Fourier transform's energies without complex numbers."""
        length = self.frame_length
        spectra = frames[None]  # bins, interleaved sequences, frames
        while (size := len(spectra)) < length:
            even, odd = np.split(spectra, 2, axis=1)
            bins = np.arange(size)
            angles = (bins * (length // (2 * size)))[:, None, None]
            rotated = self.cosines[angles] * odd + self.cosines[angles - length // 4] * odd[-bins]
            lower = _halved_sum(even, rotated)
            spectra = np.concatenate([lower, even - lower])
        return spectra[:, 0]

    def _energies(self, spectra: Words) -> Words:
        bins = np.arange(self.frame_length // 2)
        squares = spectra * spectra
        # By Parseval's theorem every sum is below 2**31, so float64 holds it exactly.
        return (self.weights.astype(np.float64) @ (squares[bins] + squares[-bins])).astype(np.int32)

    def _logarithms(self, energies: Words, headroom: Words) -> Words:
        significand, bit_length = np.frexp(energies)
        mantissa = (significand * (2 << MANTISSA_BITS)).astype(np.int32) % (1 << MANTISSA_BITS)
        codes = CODES_PER_OCTAVE * (bit_length - 1 - 2 * headroom) + np.take(LOG_FRACTIONS, mantissa)
        return np.where(energies > 0, codes + self.code_offset, 0).clip(min=0)


def _headroom(frames: Words) -> Words:
    """How far each frame can be shifted left within 16 signed bits."""
    largest = np.maximum(frames.max(axis=0), ~frames.min(axis=0))
    return SAMPLE_BITS - 1 - np.frexp(largest)[1]


def _halved_sum(word: Words, products: Words) -> Words:
    """Half of a word plus some words times cosines, rounded with ties upwards."""
    return ((products >> COSINE_BITS) + word + 1) >> 1
