"""Where each memory lives, what that costs, and how long a read takes. `blocks/memories.py` has their circuits."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...targets.cells import Bits
from ...targets.family import Family
from ...targets.resources import Resources

SELECT_BITS = 3
"""A pipelined multiplexer uses up this many bits of its index between two registers."""
_MUXED_BITS_PER_BRAM = 256  # This is how Yosys weighs a multiplexer against one more block RAM.
_MOST_BANKS = 64
_LUT_DEPTH = 16  # A LUT4 holds 16 words of one bit.
_LUT_RAM_WIDTH = 4  # An ECP5's distributed RAM is 16 words of 4 bits, and takes 6 LUTs.
_LUTS_PER_LUT_RAM = 6
# These two are fitted to Yosys's results: the LUTs of a ROM in logic, over those that only hold its bits.
_ROM_OVERHEAD_WITH_WIDE_MUXES = 1.2
_ROM_OVERHEAD = 1.5


class Style(Enum):
    BRAM = auto()
    REGISTERED_BRAM = auto()
    """A block RAM with its own output register, which we instantiate."""
    DISTRIBUTED = auto()
    LOGIC = auto()


class Storage(NamedTuple):
    style: Style
    cost: Resources


@dataclass(frozen=True)
class Memories:
    """A policy: a memory goes to block RAMs if it would otherwise take more than `luts_per_bram` for each of them."""

    family: Family
    luts_per_bram: int
    registered: bool = False
    """A large or fast design needs more registers: the block RAMs' own, and one on each stream between stages."""

    @property
    def registers_streams(self) -> bool:
        return self.registered or self.family.has_slow_wires

    @cache  # noqa: B019 (there are only a few of these objects)
    def buffer(self, depth: int, width: int) -> Storage:
        if depth > 1 and self.family.has_lut_ram:
            banks = math.ceil(depth / _LUT_DEPTH)
            luts = banks * _LUTS_PER_LUT_RAM * math.ceil(width / _LUT_RAM_WIDTH) + round(width * mux_luts(banks))
            fabric = Storage(Style.DISTRIBUTED, Resources(luts))
        else:
            luts = round(width * (depth * self.family.luts_per_flip_flop + mux_luts(depth)))
            fabric = Storage(Style.LOGIC, Resources(luts))
        brams = min(math.ceil(depth / deep) * math.ceil(width / wide) for deep, wide in self.family.bram_shapes)
        storage = self._cheaper(fabric, Resources(brams=brams))
        if self.registered and storage.style is Style.BRAM and depth <= self.family.deepest_bram:
            return Storage(Style.REGISTERED_BRAM, Resources(brams=self._brams(depth, width)))
        return storage

    def buffer_latency(self, depth: int, width: int) -> int:
        return 2 if self.buffer(depth, width).style is Style.REGISTERED_BRAM else 1

    @cache  # noqa: B019
    def rom(self, depth: int, width: int) -> Storage:
        """Its style is BRAM or LOGIC. The count of block RAMs is an upper bound; `rom_brams` has the exact one."""
        banks = self._bank_depths(depth, width)
        in_brams = Resources(round(width * mux_luts(len(banks))), brams=sum(self._brams(size, width) for size in banks))
        overhead = _ROM_OVERHEAD_WITH_WIDE_MUXES if self.family.has_lut_ram else _ROM_OVERHEAD
        luts = width * max(1, depth / _LUT_DEPTH * overhead)
        return self._cheaper(Storage(Style.LOGIC, Resources(round(luts))), in_brams)

    def rom_brams(self, contents: Bits) -> int:
        """A bit that is the same in every word of a bank is not stored, which only the contents can show."""
        if self.rom(*contents.shape).style is not Style.BRAM:
            return 0
        return sum(self._brams(len(bank), int(varying_bits(bank).sum())) for bank in self.banks(contents))

    def rom_latency(self, depth: int, width: int) -> int:
        if self.rom(depth, width).style is not Style.BRAM:
            return 1
        address_registers = 1 if self.registered else 0
        return address_registers + 2 + select_latency(len(self._bank_depths(depth, width)))

    def banks(self, contents: Bits) -> list[Bits]:
        """Cuts a ROM into equal banks and a remainder. We join them, since Yosys's multiplexer is not pipelined."""
        return np.split(contents, np.cumsum(self._bank_depths(*contents.shape))[:-1])

    @cache  # noqa: B019
    def _bank_depths(self, depth: int, width: int) -> list[int]:
        def cut(bank_depth: int) -> list[int]:
            return [min(bank_depth, depth - start) for start in range(0, depth, bank_depth)]

        def cost(banks: list[int]) -> float:
            brams = sum(self._brams(size, width) for size in banks)
            return brams + (len(banks) - 1) * width / _MUXED_BITS_PER_BRAM

        # Yosys would not keep to a shape that wastes bits, unless a whole word fits in it.
        options = [
            cut(deep)
            for deep, wide in self.family.bram_shapes
            if (deep * wide == self.family.bram_bits or width <= wide) and depth <= _MOST_BANKS * deep
        ]
        return min(options, key=cost, default=cut(self.family.deepest_bram))

    def _brams(self, depth: int, width: int) -> int:
        if self.registered:
            return math.ceil(width / self.family.bram_width(depth))
        return _inferred_brams(self.family, depth, width)

    def _cheaper(self, fabric: Storage, in_brams: Resources) -> Storage:
        fabric_is_dearer = fabric.cost.luts > in_brams.luts + in_brams.brams * self.luts_per_bram
        return Storage(Style.BRAM, in_brams) if fabric_is_dearer else fabric


def select_latency(count: int) -> int:
    """The cycles that a pipelined multiplexer of `count` inputs takes."""
    return math.ceil((count - 1).bit_length() / SELECT_BITS)


def mux_luts(inputs: int) -> float:
    """The LUTs for one bit of a multiplexer: one for the first two inputs, and about 0.7 for each further one."""
    return 0.7 * (inputs - 1) + 0.3 if inputs > 1 else 0


def to_bits(words: NDArray[np.integer], width: int) -> Bits:
    """Turns rows of two's complement numbers into rows of their bits."""
    return (words[..., None] >> np.arange(width, dtype=words.dtype) & 1).astype(bool).reshape(len(words), -1)


def varying_bits(contents: Bits) -> Bits:
    """For each bit of a ROM's word, whether it differs between any two words."""
    return np.asarray((contents != contents[0]).any(axis=0))


@cache
def _inferred_brams(family: Family, depth: int, width: int) -> int:
    """The block RAMs that Yosys makes of a ROM. It lays a ROM that is deeper than they are out in more columns."""

    def cost_and_brams(deep: int, wide: int) -> tuple[float, int]:
        columns = math.ceil(depth / deep)
        brams = math.ceil(columns * width / wide)
        return brams + (columns - 1) * width / _MUXED_BITS_PER_BRAM, brams

    return min(cost_and_brams(*shape) for shape in family.bram_shapes)[1]
