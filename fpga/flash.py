"""Copies the weights from the board's SPI flash into the core at power-on."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.loaded import SPRAMS
from ..rtl.blocks.logic import Block, Counter, delay, lookup, wire

WEIGHTS_OFFSET = 0x20000
"""In the flash and in the file that programs it: behind the UP5K's 104 kB bitstream."""
_WAKE, _READ = 0xAB, 0x03
_SLOT_BITS = 16
_WAKE_SLOTS = 60  # more than 50 microseconds at any clock that the chip reaches


class FlashLoader(Block):
    """SPI mode 0 at a quarter of the clock. Configuration leaves the flash asleep, so it is woken first."""

    selected: Out(1)
    clock: Out(1)
    copi: Out(1)
    cipo: In(1)
    write: Out(1)
    address: Out(16)
    word: Out(16)
    done: Out(1)

    def __init__(self, rows: int, blocks: int) -> None:
        self.rows, self.blocks = rows, blocks
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, reading = Module(), Signal()
        phase = Counter(m, 4, ~self.done, "phase")
        bit = Counter(m, _SLOT_BITS, phase.wraps, "bit")
        # Time passes in slots of one word: half of one to wake the flash, a pause, two to ask, and then the data.
        slot = Counter(m, _WAKE_SLOTS + 2, bit.wraps & ~reading, "slot")
        waking, asking = (slot.value == 0) & ~bit.value[3] & ~reading, slot.value >= _WAKE_SLOTS
        wake, read = (
            [int(digit) for digit in f"{command:032b}"] for command in (_WAKE << 24, _READ << 24 | WEIGHTS_OFFSET)
        )
        place = Cat(bit.value, slot.value[0], asking)
        selected = (waking | asking | reading) & ~self.done
        m.d.sync += [self.clock.eq(selected & phase.value[1]), self.copi.eq(lookup(wake + read, place))]
        m.d.sync += self.selected.eq(selected | self.clock)
        with m.If(slot.wraps):
            m.d.sync += reading.eq(1)

        # Taken at the end of the clock's high half, a full bit after the flash changed it.
        with m.If(delay(m, phase.wraps, reset=True)):
            m.d.sync += self.word.eq(Cat(self.cipo, self.word))
        m.d.sync += self.write.eq(delay(m, bit.wraps & reading, reset=True))
        block = Counter(m, self.blocks, self.write, "block")
        row = Counter(m, self.rows, block.wraps, "row")
        m.d.comb += self.address.eq(Cat(wire(m, block.value, range(SPRAMS)), row.value))
        with m.If(row.wraps):
            m.d.sync += self.done.eq(1)
        return m
