"""Reads the weights from the board's SPI flash: once at power-on, and any that the chip cannot hold for each image."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.logic import Component, Counter, delay, lookup, wire
from ..rtl.buses.axis import LOAD_ADDRESS_BITS
from ..rtl.plan.spram import LOAD_SPRAMS, WEIGHTS_OFFSET
from ..targets.cells import SPRAM_WIDTH

_WAKE_COMMAND = 0xAB << 24  # Commands are sent from the top of 32 bits.
_READ_COMMAND = 0x03 << 24
_WAKE_WORDS = 126  # These take more than 50 microseconds at any clock that the chip reaches. The number must be even.


class FlashLoader(Component):
    """Time passes in SPI words of 16 bits. Configuration leaves the flash asleep, so the first half word wakes it.

    After a pause, two words ask for the weights, and every word from then on is one of theirs. Streamed weights lie
    behind the loaded ones, and are asked for anew each time that they end.

    Ports:
        selected, clock, copi, cipo: SPI mode 0 at half of the clock. `selected` is active high.
        word: The latest word.
        write, address: With `word`, the core's load port. `write` is a pulse for each word.
        done: High from the cycle after the last write.
        valid, ready: With `word`, the core's stream of weights. A word comes 34 cycles after the last one was taken.
        rewind: Starts that stream afresh.
    """

    selected: Out(1)
    clock: Out(1)
    copi: Out(1)
    cipo: In(1)
    word: Out(SPRAM_WIDTH)
    write: Out(1)
    address: Out(LOAD_ADDRESS_BITS)
    done: Out(1)
    valid: Out(1)
    ready: In(1)
    rewind: In(1)

    def __init__(self, rows: int, blocks: int, streamed_words: int = 0) -> None:
        self.rows = rows
        self.blocks = blocks
        self.streamed_words = streamed_words
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reading = Signal()
        holds = Signal()  # This is high from a word's last bit until the word is taken.
        starts_over = Signal()
        runs = ~holds if self.streamed_words else ~self.done
        phase = Counter(m, 2, runs | starts_over, "phase", restart=starts_over)
        bit = Counter(m, SPRAM_WIDTH, phase.wraps | starts_over, "bit", restart=starts_over)

        preamble = Signal(range(_WAKE_WORDS + 2))
        waking = Signal(init=1)
        asking = preamble >= _WAKE_WORDS
        with m.If(bit.value[-1]):
            m.d.sync += waking.eq(0)
        with m.If(bit.wraps & ~reading):
            m.d.sync += [preamble.eq(preamble + 1), reading.eq(asking & preamble[0])]

        commands = [_WAKE_COMMAND, _READ_COMMAND | WEIGHTS_OFFSET]
        if self.streamed_words:
            commands += [_WAKE_COMMAND, _READ_COMMAND | WEIGHTS_OFFSET + 2 * self.rows * self.blocks]
        command_bits = [int(digit) for command in commands for digit in f"{command:032b}"]
        active = (waking & ~bit.value[-1]) | asking | reading
        m.d.sync += self.copi.eq(lookup(command_bits, Cat(bit.value, preamble[0], asking, self.done)))
        m.d.sync += self.clock.eq(active & phase.wraps)
        m.d.sync += self.selected.eq(active if self.streamed_words else active & ~self.done)
        with m.If(self.clock):
            m.d.sync += self.selected.eq(1)
            # A bit is taken at the end of the clock's high half, a full bit after the flash changed it.
            m.d.sync += self.word.eq(Cat(self.cipo, self.word))

        arrives = delay(m, bit.wraps & reading & ~starts_over, reset=True)
        m.d.sync += self.write.eq(arrives & ~self.done)
        block = Counter(m, self.blocks, self.write, "block")
        row = Counter(m, self.rows, block.wraps, "row")
        m.d.comb += self.address.eq(Cat(wire(m, block.value, range(LOAD_SPRAMS)), row.value))
        with m.If(row.wraps):
            m.d.sync += self.done.eq(1)

        if self.streamed_words:
            taken = self.valid & self.ready
            streamed = Counter(m, self.streamed_words, delay(m, taken) | starts_over, "streamed", restart=starts_over)
            m.d.sync += starts_over.eq(self.done & (self.rewind | (taken & streamed.last)))
            m.d.sync += self.valid.eq(Mux(self.valid, ~self.ready, arrives & self.done))
            m.d.sync += holds.eq(Mux(holds, ~taken, bit.wraps & reading & self.done))
            with m.If(starts_over):
                # The flash is deselected for one word, ahead of the command.
                m.d.sync += [reading.eq(0), preamble.eq(_WAKE_WORDS - 1), holds.eq(0), self.valid.eq(0)]
        return m
