"""Weights in SPRAM, which starts empty and is written through the core's load port."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...targets.cells import SPRAM_DEPTH, SPRAM_WIDTH, Bits
from .memories import select_latency

WEIGHTS_OFFSET = 0x20000
"""Where the weights begin, in the flash and in the file that programs it: behind the UP5K's 104 kB bitstream."""
FLASH_WORD_CYCLES = 36
"""The cycles that an engine allows for each 16 bits of streamed weights. The flash takes two for a bit."""
LOAD_SPRAMS = 4
"""The SPRAMs that the load port can address. Word `n` of the load image goes to SPRAM `n % 4`, row `n // 4`."""


@dataclass(frozen=True)
class SpramRom:
    """A ROM across SPRAMs that lie side by side. One that is deeper than they are has several words in each row."""

    depth: int
    width: int
    first_spram: int

    @property
    def words_per_row(self) -> int:
        """This is a power of two, so that the address's lowest bits choose the word."""
        return 1 << (math.ceil(self.depth / SPRAM_DEPTH) - 1).bit_length()

    @property
    def rows(self) -> int:
        return math.ceil(self.depth / self.words_per_row)

    @property
    def sprams(self) -> range:
        return range(self.first_spram, self.first_spram + math.ceil(self.words_per_row * self.width / SPRAM_WIDTH))

    @property
    def latency(self) -> int:
        return 2 + select_latency(self.words_per_row)

    def image(self, contents: Bits) -> NDArray[np.uint16]:
        """The SPRAMs' words, as rows by SPRAMs."""
        rows = np.pad(contents, [(0, -self.depth % self.words_per_row), (0, 0)])
        rows = rows.reshape(-1, self.words_per_row * self.width)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % SPRAM_WIDTH)])
        return np.packbits(rows, axis=1, bitorder="little").view("<u2")
