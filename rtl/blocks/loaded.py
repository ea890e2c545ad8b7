"""Weights in the UP5K's SPRAM, which starts empty and is written through the core's load port."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import data
from numpy.typing import NDArray

from ...targets.cells import SPRAM_DEPTH, SPRAM_WIDTH, Spram, Write
from .logic import delay, select, select_latency, wire

SPRAMS = 4
LOAD = data.StructLayout({"write": 1, "block": range(SPRAMS), "row": range(SPRAM_DEPTH), "word": SPRAM_WIDTH})
"""Word `n` of the load image goes to block `n % 4`, row `n // 4`."""


@dataclass(frozen=True)
class LoadedRom:
    depth: int
    width: int

    @property
    def words_per_row(self) -> int:
        return 1 << (math.ceil(self.depth / SPRAM_DEPTH) - 1).bit_length()

    @property
    def rows(self) -> int:
        return math.ceil(self.depth / self.words_per_row)

    @property
    def blocks(self) -> int:
        return math.ceil(self.words_per_row * self.width / SPRAM_WIDTH)

    @property
    def latency(self) -> int:
        return 2 + select_latency(self.words_per_row)

    def image(self, contents: NDArray[np.bool_]) -> NDArray[np.uint16]:
        """Rows by blocks."""
        rows = np.pad(contents, [(0, -self.depth % self.words_per_row), (0, 0)])
        rows = rows.reshape(-1, self.words_per_row * self.width)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % SPRAM_WIDTH)])
        return np.packbits(rows, axis=1, bitorder="little").view("<u2")

    def build(self, m: Module, spram: Spram, address: Value, load: Any, first_block: int) -> Value:
        low_bits = (self.words_per_row - 1).bit_length()
        row = wire(m, Mux(load.write, load.row, address.shift_right(low_bits)), range(SPRAM_DEPTH))
        blocks = range(first_block, first_block + self.blocks)
        outputs = [spram.access(m, Write(load.write & (load.block == block), row, load.word)) for block in blocks]
        words = delay(m, Cat(outputs))
        choices = [words.word_select(index, self.width) for index in range(self.words_per_row)]
        return select(m, choices, delay(m, address, 2))
