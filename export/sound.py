"""The sound front end of `core/sound.py` as ONNX nodes, all on integers."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.encoding import Sound
from ..core.graph import INPUT
from ..core.sound import CODES_PER_OCTAVE, COSINE_BITS, LOG_FRACTIONS, MANTISSA_BITS, SAMPLE_BITS
from .nodes import Nodes

_ENERGY_BITS = 31
_LIFT = 1 << 30
"""Div rounds towards zero. This lifts any sum of products above zero, and keeps it within 32 bits."""


class SoundNodes:
    """Tensors are int32, as windows, frames, and then a frame's own axes."""

    def __init__(self, nodes: Nodes, sound: Sound) -> None:
        self.nodes = nodes
        self.sizes = sound.front_end
        self.frames = sound.shape.width

    def codes(self) -> str:
        """Takes the graph's input of N x samples, and gives N x bands x 1 x frames."""
        sizes = self.sizes
        places = sizes.frame_step * np.arange(self.frames)[:, None] + np.arange(sizes.frame_length)
        frames = self._gather(self.nodes.cast(INPUT, np.int32), places, axis=1)
        magnitudes = self.nodes.node("Max", frames, self.nodes.node("Sub", self._constant(-1), frames))
        largest = self.nodes.node("ReduceMax", magnitudes, axes=[2])
        headroom = self.nodes.node("Sub", self._constant(SAMPLE_BITS - 1), self._bit_length(largest, SAMPLE_BITS - 1))
        normalised = self._shifted_down(self.nodes.node("Mul", frames, self._power_of_two(headroom)), 1)
        windowed = self._halved_sum(normalised, self._apply("Mul", normalised, -sizes.cosines))
        codes = self._logarithms(self._energies(self._hartley(windowed)), headroom)
        return self._reshaped(self.nodes.node("Transpose", codes, perm=[0, 2, 1]), 1, self.frames)

    def _hartley(self, frames: str) -> str:
        length = self.sizes.frame_length
        cosines = self.sizes.cosines
        spectra = self._reshaped(frames, 1, length)  # bins, interleaved sequences
        for stage in range(self.sizes.stages):
            bins = np.arange(1 << stage)
            sequences = length >> stage + 1
            even, odd = (self._gather(spectra, first + np.arange(sequences), axis=3) for first in (0, sequences))
            angles = (bins * sequences)[:, None]
            mirrored = self._gather(odd, -bins % len(bins), axis=2)
            terms = (
                self._apply("Mul", odd, cosines[angles]),
                self._apply("Mul", mirrored, cosines[angles - length // 4]),
            )
            lower = self._halved_sum(even, self.nodes.node("Add", *terms))
            spectra = self.nodes.node("Concat", lower, self.nodes.node("Sub", even, lower), axis=2)
        return self._reshaped(spectra, length)

    def _energies(self, spectra: str) -> str:
        bins = np.arange(self.sizes.frame_length // 2)
        squares = self.nodes.node("Mul", spectra, spectra)
        halves = (self._gather(squares, places % self.sizes.frame_length, axis=2) for places in (bins, -bins))
        return self._apply("MatMul", self.nodes.node("Add", *halves), self.sizes.weights.T)

    def _logarithms(self, energies: str, headroom: str) -> str:
        node = self.nodes.node
        is_heard = self.nodes.cast(self._apply("Greater", energies, 0), np.int32)
        exponent = node("Sub", self._bit_length(energies, _ENERGY_BITS), is_heard)
        # The leading one is moved to the top bit, from where the mantissa is one shift away.
        normalised = node("Mul", energies, self._power_of_two(node("Sub", self._constant(_ENERGY_BITS - 1), exponent)))
        leading_bits = self._apply("Div", normalised, 1 << _ENERGY_BITS - 1 - MANTISSA_BITS)
        fraction = node("Gather", self._constant(LOG_FRACTIONS), self._apply("Mod", leading_bits, 1 << MANTISSA_BITS))
        octaves = node("Sub", exponent, self._apply("Mul", headroom, 2))
        codes = node("Add", self._apply("Mul", octaves, CODES_PER_OCTAVE), fraction)
        return node("Mul", self._apply("Max", self._apply("Add", codes, self.sizes.code_offset), 0), is_heard)

    def _halved_sum(self, word: str, products: str) -> str:
        total = self.nodes.node("Add", self._shifted_down(products, COSINE_BITS), word)
        return self._shifted_down(self._apply("Add", total, 1), 1)

    def _shifted_down(self, tensor: str, bits: int) -> str:
        return self._apply("Sub", self._apply("Div", self._apply("Add", tensor, _LIFT), 1 << bits), _LIFT >> bits)

    def _bit_length(self, tensor: str, most: int) -> str:
        """It is the number of powers of two that a value reaches."""
        new_axis = self.nodes.constant("axis", [3])
        reached = self._apply("GreaterOrEqual", self.nodes.node("Unsqueeze", tensor, new_axis), 1 << np.arange(most))
        return self.nodes.node("ReduceSum", self.nodes.cast(reached, np.int32), new_axis, keepdims=0)

    def _power_of_two(self, exponent: str) -> str:
        return self.nodes.node("Gather", self._constant(1 << np.arange(_ENERGY_BITS)), exponent)

    def _reshaped(self, tensor: str, *last_axes: int) -> str:
        return self.nodes.node("Reshape", tensor, self.nodes.constant("shape", [0, 0, *last_axes]))

    def _gather(self, tensor: str, places: ArrayLike, axis: int) -> str:
        return self.nodes.node("Gather", tensor, self._constant(places), axis=axis)

    def _apply(self, operator: str, tensor: str, operand: ArrayLike) -> str:
        return self.nodes.node(operator, tensor, self._constant(operand))

    def _constant(self, values: ArrayLike) -> str:
        return self.nodes.constant("constant", values, np.int32)
