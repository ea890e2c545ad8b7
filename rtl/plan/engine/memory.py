"""An engine's one large memory: the chip's SPRAMs side by side, or else block RAMs that the bitstream fills."""

import math
from dataclasses import dataclass

from ....targets.cells import SPRAM_DEPTH
from ....targets.resources import Resources
from ..memories import Memories, mux_luts, select_latency
from ..spram import LOAD_SPRAMS
from .array import WORD_BITS

BANK_DEPTH = 2048
"""Block RAMs of every family can be this deep, so that a bank needs no multiplexer of its own."""


@dataclass(frozen=True)
class EngineMemory:
    memories: Memories
    is_spram: bool
    most_words: int

    @classmethod
    def within(cls, room: Resources, memories: Memories) -> EngineMemory:
        if room.sprams >= LOAD_SPRAMS:
            return cls(memories, is_spram=True, most_words=SPRAM_DEPTH)
        banks = room.brams // math.ceil(WORD_BITS / memories.family.bram_width(BANK_DEPTH))
        return cls(memories, is_spram=False, most_words=banks * BANK_DEPTH)

    @property
    def latency(self) -> int:
        """The cycles from a request to its word, with a register on each side of the RAM."""
        return 3 + (0 if self.is_spram else select_latency(self.most_words // BANK_DEPTH))

    def cost(self, depth: int) -> Resources:
        if self.is_spram:
            return Resources(sprams=LOAD_SPRAMS)
        banks = math.ceil(depth / BANK_DEPTH)
        brams = banks * math.ceil(WORD_BITS / self.memories.family.bram_width(BANK_DEPTH))
        return Resources(round(WORD_BITS * mux_luts(banks)), brams=brams)
