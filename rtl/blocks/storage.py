"""Memories: where each one lives, what that costs, and its circuit."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
from amaranth.hdl import Cat, Const, Module, Value
from amaranth.lib.memory import Memory
from numpy.typing import NDArray

from ...targets.cells import Write
from ...targets.family import Family
from ...targets.resources import Resources
from .logic import delay, select, select_latency, wire

Bits = NDArray[np.bool_]
"""A ROM's contents, as words by bits, lowest bit first."""

_MUXED_BITS_PER_BLOCK = 256  # how Yosys weighs a multiplexer against one more block


@dataclass(frozen=True)
class Storage:
    style: Literal["block", "registered", "distributed", "logic"]
    cost: Resources


@dataclass(frozen=True)
class Memories:
    """Puts a memory in block RAM if it would otherwise take more than `luts_per_block` LUTs for each block."""

    family: Family
    luts_per_block: int
    registered: bool = False
    """On an ECP5: ROMs and line buffers use the block RAM's own output register, which a large design needs."""

    @cache  # noqa: B019 (there are only a few of these objects)
    def ram(self, depth: int, width: int) -> Storage:
        if depth > 1 and self.family.has_lut_ram:
            banks = math.ceil(depth / 16)
            fabric = Storage(
                "distributed", Resources(banks * 6 * math.ceil(width / 4) + round(width * mux_luts(banks)))
            )
        else:
            fabric = Storage(
                "logic", Resources(round(width * (depth * self.family.luts_per_flip_flop + mux_luts(depth))))
            )
        blocks = min(math.ceil(depth / deep) * math.ceil(width / wide) for deep, wide in self.family.bram_shapes)
        return self._cheaper(fabric, Resources(brams=blocks))

    def buffer(self, depth: int, width: int) -> Storage:
        """A RAM whose reader takes any latency."""
        storage = self.ram(depth, width)
        if self.registered and storage.style == "block" and depth <= self.family.deepest_bram:
            return Storage("registered", Resources(brams=self._blocks(depth, width)))
        return storage

    def buffer_latency(self, depth: int, width: int) -> int:
        return 1 + (self.buffer(depth, width).style == "registered")

    def build_buffer(self, m: Module, depth: int, write: Write, address: Value) -> Value:
        """The word at `address`, `buffer_latency` cycles later."""
        if self.buffer(depth, len(write.word)).style == "registered":
            assert self.family.registered_ram
            return self.family.registered_ram.read(m, depth, address, write)
        writer, reader = self.build_ram(m, depth, len(write.word))
        m.d.comb += [writer.en.eq(write.enable), writer.addr.eq(write.address), writer.data.eq(write.word)]
        m.d.comb += reader.addr.eq(address)
        return reader.data

    @cache  # noqa: B019
    def rom(self, depth: int, width: int) -> Storage:
        banks = self._banks(depth, width)
        blocks = sum(self._blocks(size, width) for size in banks)
        luts = width * max(1, depth / 16 * (1.2 if self.family.has_lut_ram else 1.5))
        return self._cheaper(
            Storage("logic", Resources(round(luts))), Resources(round(width * mux_luts(len(banks))), 0, blocks)
        )

    def rom_blocks(self, contents: Bits) -> int:
        """Exact, where `rom` cannot know that a bit is the same in every word of a bank, and so is not stored."""
        if self.rom(*contents.shape).style != "block":
            return 0
        return sum(self._blocks(len(bank), int(_varying(bank).sum())) for bank in self._split(contents))

    def rom_latency(self, depth: int, width: int) -> int:
        in_blocks = self.rom(depth, width).style == "block"
        return 2 + self.registered + select_latency(len(self._banks(depth, width))) if in_blocks else 1

    def build_ram(self, m: Module, depth: int, width: int) -> tuple[Any, Any]:
        """A write port and a read port with one cycle of latency. Never read the word being written."""
        attrs = {"ram_style": self.ram(depth, width).style, "no_rw_check": 1}
        m.submodules += (memory := Memory(shape=width, depth=max(depth, 2), init=[], attrs=attrs))
        return memory.write_port(), memory.read_port()

    def build_rom(self, m: Module, contents: Bits, address: Value) -> Value:
        """The word at `address`, `rom_latency` cycles later."""
        if self.rom(*contents.shape).style != "block":
            return _read(self.family, m, contents, address, "logic")
        # The blocks can lie all over the chip, and their address has a whole cycle to get there.
        banks, address = self._split(contents), delay(m, address, self.registered)
        # A block RAM's output is slow, so it goes straight to a register.
        words = [
            _read(self.family, m, bank, address, "registered")
            if self.registered
            else delay(m, _read(self.family, m, bank, address, "block"))
            for bank in banks
        ]
        return select(m, words, delay(m, address[(len(banks[0]) - 1).bit_length() :], 2)) if banks[1:] else words[0]

    def _blocks(self, depth: int, width: int) -> int:
        return (
            math.ceil(width / self.family.bram_width(depth))
            if self.registered
            else _rom_blocks(self.family, depth, width)
        )

    def _cheaper(self, fabric: Storage, blocks: Resources) -> Storage:
        in_blocks = fabric.cost.luts > blocks.luts + blocks.brams * self.luts_per_block
        return Storage("block", blocks) if in_blocks else fabric

    @cache  # noqa: B019
    def _banks(self, depth: int, width: int) -> list[int]:
        """Equal banks and a remainder, joined by our own multiplexer: Yosys's would not be pipelined."""

        def cost(banks: list[int]) -> float:
            blocks = sum(self._blocks(size, width) for size in banks)
            return blocks + (len(banks) - 1) * width / _MUXED_BITS_PER_BLOCK

        options = [
            [min(deep, depth - start) for start in range(0, depth, deep)]
            for deep, wide in self.family.bram_shapes
            if (deep * wide == self.family.bram_bits or width <= wide) and depth <= 64 * deep
        ]
        deepest = self.family.bram_shapes[-1][0]
        return min(options, key=cost, default=[min(deepest, depth - start) for start in range(0, depth, deepest)])

    def _split(self, contents: Bits) -> list[Bits]:
        return np.split(contents, np.cumsum(self._banks(*contents.shape))[:-1])


def mux_luts(inputs: int) -> float:
    """For one bit."""
    return 0.7 * (inputs - 1) + 0.3 * (inputs > 1)


def to_bits(words: NDArray[np.integer], width: int) -> Bits:
    """Rows of two's complement numbers, as rows of their bits."""
    return (words[..., None] >> np.arange(width, dtype=words.dtype) & 1).astype(bool).reshape(len(words), -1)


@cache
def _rom_blocks(family: Family, depth: int, width: int) -> int:
    """Yosys folds a ROM that is deeper than a block into more columns."""

    def weigh(deep: int, wide: int) -> tuple[float, int]:
        folds = math.ceil(depth / deep)
        blocks = math.ceil(folds * width / wide)
        return blocks + (folds - 1) * width / _MUXED_BITS_PER_BLOCK, blocks

    return min(weigh(*shape) for shape in family.bram_shapes)[1]


def _varying(contents: Bits) -> Bits:
    return np.asarray((contents != contents[0]).any(axis=0))


def _read(family: Family, m: Module, contents: Bits, address: Value, style: str) -> Value:
    varying = _varying(contents)
    stored: list[Value] = []
    if varying.any() and style == "registered":
        assert family.registered_ram
        stored = list(
            family.registered_ram.read(
                m, len(contents), address[: (len(contents) - 1).bit_length()], contents[:, varying]
            )
        )
    elif varying.any():
        words = [int.from_bytes(row, "little") for row in np.packbits(contents[:, varying], axis=1, bitorder="little")]
        m.submodules += (
            memory := Memory(shape=int(varying.sum()), depth=len(words), init=words, attrs={"rom_style": style})
        )
        port = memory.read_port()
        m.d.comb += port.addr.eq(address)
        stored = list(port.data)
    bits = iter(stored)
    return wire(
        m, Cat(next(bits) if varies else Const(int(bit), 1) for varies, bit in zip(varying, contents[0], strict=True))
    )
