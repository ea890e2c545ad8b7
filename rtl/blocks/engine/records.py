"""The program's records, once they are fetched."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data

from ....targets.cells import Write
from ...plan.engine.program import Records
from ...plan.engine.schedule import HEADER_WORDS
from ...plan.memories import Memories
from ..logic import Counter
from ..memories import build_buffer, record_layout, with_constant_bits


def fields_of(m: Module, records: Records, stored: Value) -> Any:
    return data.View(record_layout(records.fields), with_constant_bits(m, records.bits, stored))


def hold_header(m: Module, records: Records, arrives: Value, word: Value) -> Any:
    """The latest header's fields, from the cycle after its words have arrived."""
    part = Counter(m, HEADER_WORDS, arrives, "header_word")
    parts = [Signal(len(word), reset_less=True, name="header") for _ in range(HEADER_WORDS)]
    for index, register in enumerate(parts):
        with m.If(arrives & (part.value == index)):
            m.d.sync += register.eq(word)
    return fields_of(m, records, Cat(parts))


def read_record(m: Module, memories: Memories, records: Records, depth: int, write: Write, address: Value) -> Any:
    """The fields of the record at `address` a cycle later, from a RAM that fetched words are written to."""
    if not records.width:
        return fields_of(m, records, Cat())
    stored = build_buffer(m, memories, depth, write._replace(word=write.word[: records.width]), address)
    return fields_of(m, records, stored)
