"""Reads a stage's weights, from a ROM or from SPRAM."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Value
from amaranth.lib import data

from ...targets.cells import SPRAM_DEPTH, SPRAM_WIDTH, Spram, Write
from ..plan.folding import Fold
from ..plan.roms import weight_rom
from ..plan.spram import LOAD_SPRAMS, SpramRom
from .logic import delay, select, wire
from .memories import build_rom

LOAD = data.StructLayout({"write": 1, "block": range(LOAD_SPRAMS), "row": range(SPRAM_DEPTH), "word": SPRAM_WIDTH})
"""The port that fills the SPRAMs before the first image.

In each cycle in which `write` is high, it stores `word` in that `row` of the SPRAM whose number is `block`.
"""


def weight_latency(fold: Fold) -> int:
    return fold.spram_rom.latency if fold.spram_rom else fold.memories.rom_latency(*fold.weight_rom_shape)


def read_weights(m: Module, fold: Fold, address: Value, load: Any) -> Value:
    """One step's weights, by PE and then by SIMD lane, `weight_latency` cycles after their address."""
    if fold.spram_rom:
        spram = fold.memories.family.spram
        assert spram, "the planner uses SPRAM only where the chip has it"
        word = _read_spram(m, spram, fold.spram_rom, address, load)
    else:
        word = build_rom(m, fold.memories, weight_rom(fold), address)
    return _from_signs(fold, word) if fold.binary else word


def _read_spram(m: Module, spram: Spram, rom: SpramRom, address: Value, load: Any) -> Value:
    read_row = address.shift_right((rom.words_per_row - 1).bit_length())
    row = wire(m, Mux(load.write, load.row, read_row), range(SPRAM_DEPTH))
    parts = [spram.access(m, Write(load.write & (load.block == number), row, load.word)) for number in rom.sprams]
    whole_row = delay(m, Cat(parts))
    words = [whole_row.word_select(index, rom.width) for index in range(rom.words_per_row)]
    return select(m, words, delay(m, address, 2))


def _from_signs(fold: Fold, word: Value) -> Value:
    """Turns a word of 1-bit weights, as `weight_rom` lays it out, into 2-bit numbers from -1 to 1."""
    idle = fold.idle_lanes
    signs = word[: fold.pe * fold.simd]
    flags = list(word[len(signs) :])
    busy_pes = flags[: idle.pes] or [Const(1)] * fold.pe
    busy_lanes = [Const(1)] * (fold.simd - idle.simd) + flags[idle.pes :]
    present = [pe & lane for pe in busy_pes for lane in busy_lanes]
    return Cat(Cat(exists, exists & signs[place]) for place, exists in enumerate(present))
