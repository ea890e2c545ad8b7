"""The engine's one large memory, and the register through which every word is written to it."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from ....targets.cells import SPRAM_DEPTH, SPRAM_WIDTH, Write
from ...plan.engine import EnginePlan
from ...plan.engine.array import WORD_BITS
from ...plan.engine.memory import BANK_DEPTH
from ...plan.memories import select_latency
from ...plan.spram import LOAD_SPRAMS
from ..logic import delay, select, wire


class MainMemory:
    """It has one port. A write's address and its last change to `written` come in the same cycle.

    Attributes:
        address: Driven by the engine.
        write: Driven by the engine. `written` goes to `address`, as it will be after this cycle.
        written: A register, which the intake and the drain fill.
        word: What was read, `plan.memory.latency` cycles after its address.
    """

    def __init__(self, plan: EnginePlan) -> None:
        self._plan = plan
        self.address = Signal(plan.program.address_bits)
        self.write = Signal()
        self.written = Signal(WORD_BITS, reset_less=True)
        self.word = Signal(WORD_BITS)

    def build(self, m: Module, load: Any) -> None:
        """This comes last, so that the `LOAD` port overrules every other use of `written`. It works during a reset."""
        m.d.comb += self.word.eq(self._sprams(m, load) if self._plan.memory.is_spram else self._block_rams(m))

    def _sprams(self, m: Module, load: Any) -> Value:
        spram = self._plan.board.family.spram
        assert spram, "the planner uses SPRAM only where the chip has it"
        with m.If(load.write):
            m.d.sync += self.written.eq(load.word.replicate(LOAD_SPRAMS))
        row = delay(m, wire(m, Mux(load.write, load.row, self.address), range(SPRAM_DEPTH)))
        parts = []
        for number in range(LOAD_SPRAMS):
            writes = delay(m, self.write | (load.write & (load.block == number)))
            parts.append(spram.access(m, Write(writes, row, self.written.word_select(number, SPRAM_WIDTH))))
        return delay(m, Cat(parts))

    def _block_rams(self, m: Module) -> Value:
        program = self._plan.program
        contents = np.pad(program.image, (0, -program.depth % BANK_DEPTH + program.depth - len(program.image)))
        row_bits = (BANK_DEPTH - 1).bit_length()
        bank_number = Cat(self.address, Const(0, row_bits))[row_bits:]
        row = delay(m, self.address[:row_bits])
        words = []
        for number, bank in enumerate(contents.reshape(-1, BANK_DEPTH)):
            attributes = {"ram_style": "block", "no_rw_check": 1}
            memory = Memory(shape=WORD_BITS, depth=BANK_DEPTH, init=bank.tolist(), attrs=attributes)
            m.submodules += memory
            writer: Any = memory.write_port()
            reader: Any = memory.read_port()
            m.d.comb += [writer.addr.eq(row), reader.addr.eq(row), writer.data.eq(self.written)]
            m.d.comb += writer.en.eq(delay(m, self.write & (bank_number == number)))
            words.append(delay(m, reader.data))
        word = select(m, words, delay(m, bank_number, 3))
        return delay(m, word, self._plan.memory.latency - 3 - select_latency(len(words)))
