"""The circuits of RAMs and ROMs, each in the style that the plan's `Memories` chooses for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Value
from amaranth.lib import data
from amaranth.lib.memory import Memory

from ...targets.cells import Bits, RegisteredRam, Write
from ...targets.family import Family
from ..plan.memories import Memories, Style, varying_bits
from ..plan.records import Field
from .logic import delay, select, shape_of, wire

_ALWAYS = Const(1)


def build_buffer(
    m: Module, memories: Memories, depth: int, write: Write, address: Value, enable: Value = _ALWAYS
) -> Value:
    """The word at `address`, `memories.buffer_latency` enabled cycles later. Never read the word being written."""
    style = memories.buffer(depth, len(write.word)).style
    if style is Style.REGISTERED_BRAM:
        return _registered_ram(memories.family).read(m, depth, address, write, enable)
    styles: dict[Style, Mapping[str, str]] = {
        Style.BRAM: {"ram_style": "block"},
        Style.DISTRIBUTED: {"ram_style": "distributed"},
        Style.LOGIC: memories.family.logic_ram_attributes,
    }
    memory = Memory(shape=len(write.word), depth=max(depth, 2), init=[], attrs={**styles[style], "no_rw_check": 1})
    m.submodules += memory
    writer: Any = memory.write_port()
    reader: Any = memory.read_port()
    m.d.comb += [writer.en.eq(write.enable), writer.addr.eq(write.address), writer.data.eq(write.word)]
    m.d.comb += [reader.en.eq(enable), reader.addr.eq(address)]
    return reader.data


def build_rom(m: Module, memories: Memories, contents: Bits, address: Value) -> Value:
    """The word at `address`, `memories.rom_latency` cycles later."""
    family = memories.family
    if memories.rom(*contents.shape).style is Style.LOGIC:
        return _read(m, family, Style.LOGIC, contents, address)
    banks = memories.banks(contents)
    if memories.registered:
        # The block RAMs can lie all over the chip, so their address has a whole cycle to get there.
        address = delay(m, address)
        words = [_read(m, family, Style.REGISTERED_BRAM, bank, address) for bank in banks]
    else:
        # A block RAM's output is slow, so it goes straight to a register.
        words = [delay(m, _read(m, family, Style.BRAM, bank, address)) for bank in banks]
    if len(banks) == 1:
        return words[0]
    bank_number = address[_address_bits(banks[0]) :]
    return select(m, words, delay(m, bank_number, 2))


def record_layout(fields: Mapping[str, Field]) -> data.StructLayout:
    return data.StructLayout({name: shape_of(field.bounds) for name, field in fields.items()})


def with_constant_bits(m: Module, contents: Bits, stored: Value) -> Value:
    """A whole word of `contents`, from just those of its bits that differ between words."""
    word: list[Value] = [Const(bit, 1) for bit in contents[0].tolist()]
    for index, place in enumerate(np.flatnonzero(varying_bits(contents))):
        word[place] = stored[index]
    return wire(m, Cat(word))


def _read(m: Module, family: Family, style: Style, contents: Bits, address: Value) -> Value:
    varying = varying_bits(contents)
    stored = _read_stored(m, family, style, contents[:, varying], address) if varying.any() else Cat()
    return with_constant_bits(m, contents, stored)


def _read_stored(m: Module, family: Family, style: Style, contents: Bits, address: Value) -> Value:
    if style is Style.REGISTERED_BRAM:
        return _registered_ram(family).read(m, len(contents), address[: _address_bits(contents)], contents, _ALWAYS)
    words = [int.from_bytes(row, "little") for row in np.packbits(contents, axis=1, bitorder="little")]
    attributes = {Style.BRAM: {"rom_style": "block"}, Style.LOGIC: family.logic_rom_attributes}[style]
    memory = Memory(shape=contents.shape[1], depth=len(words), init=words, attrs=attributes)
    m.submodules += memory
    port = memory.read_port()
    m.d.comb += port.addr.eq(address)
    return port.data


def _address_bits(contents: Bits) -> int:
    return (len(contents) - 1).bit_length()


def _registered_ram(family: Family) -> RegisteredRam:
    assert family.registered_ram, "the planner asks for registered memories only where the chip has them"
    return family.registered_ram
