"""Copies the weights from the board's SPI flash into the core at power-on."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.logic import Component, Counter, delay, lookup, wire
from ..rtl.buses.axis import LOAD_ADDRESS_BITS
from ..rtl.plan.spram import LOAD_SPRAMS
from ..targets.cells import SPRAM_WIDTH

WEIGHTS_OFFSET = 0x20000
"""Where the weights begin, in the flash and in the file that programs it: behind the UP5K's 104 kB bitstream."""
_WAKE_COMMAND = 0xAB << 24  # Commands are sent from the top of 32 bits.
_READ_COMMAND = 0x03 << 24 | WEIGHTS_OFFSET
_CYCLES_PER_BIT = 4
_WAKE_WORDS = 60  # These take more than 50 microseconds at any clock that the chip reaches. The number must be even.


class FlashLoader(Component):
    """Time passes in SPI words of 16 bits. Configuration leaves the flash asleep, so the first half word wakes it.

    After a pause, two words ask for the weights, and every word from then on is one of theirs.

    Ports:
        selected, clock, copi, cipo: SPI mode 0 at a quarter of the clock. `selected` is active high.
        write, address, word: The core's load port. `write` is a pulse for each word.
        done: High from the cycle after the last write.
    """

    selected: Out(1)
    clock: Out(1)
    copi: Out(1)
    cipo: In(1)
    write: Out(1)
    address: Out(LOAD_ADDRESS_BITS)
    word: Out(SPRAM_WIDTH)
    done: Out(1)

    def __init__(self, rows: int, blocks: int) -> None:
        self.rows = rows
        self.blocks = blocks
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reading = Signal()
        phase = Counter(m, _CYCLES_PER_BIT, ~self.done, "phase")
        bit = Counter(m, SPRAM_WIDTH, phase.wraps, "bit")
        preamble = Counter(m, _WAKE_WORDS + 2, bit.wraps & ~reading, "preamble_word")
        waking = (preamble.value == 0) & ~bit.value[-1] & ~reading
        asking = preamble.value >= _WAKE_WORDS
        with m.If(preamble.wraps):
            m.d.sync += reading.eq(1)

        command_bits = [int(digit) for digit in f"{_WAKE_COMMAND:032b}{_READ_COMMAND:032b}"]
        active = (waking | asking | reading) & ~self.done
        m.d.sync += self.copi.eq(lookup(command_bits, Cat(bit.value, preamble.value[0], asking)))
        m.d.sync += self.clock.eq(active & phase.value[1])
        m.d.sync += self.selected.eq(active | self.clock)

        # A bit is taken at the end of the clock's high half, a full bit after the flash changed it.
        with m.If(delay(m, phase.wraps, reset=True)):
            m.d.sync += self.word.eq(Cat(self.cipo, self.word))
        m.d.sync += self.write.eq(delay(m, bit.wraps & reading, reset=True))
        block = Counter(m, self.blocks, self.write, "block")
        row = Counter(m, self.rows, block.wraps, "row")
        m.d.comb += self.address.eq(Cat(wire(m, block.value, range(LOAD_SPRAMS)), row.value))
        with m.If(row.wraps):
            m.d.sync += self.done.eq(1)
        return m
