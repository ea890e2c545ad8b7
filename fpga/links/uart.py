"""A UART: eight data bits, no parity, one stop bit."""

from fractions import Fraction
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import cdc, stream
from amaranth.lib.wiring import In, Out

from ...rtl.blocks.logic import Block, Counter
from ..protocol import BITS_PER_BYTE


def _bit_ticks(m: Module, bits_per_cycle: float, running: Value, start: float) -> Signal:
    """A pulse for each bit, at a rate that need not divide the clock. The phase waits at `start` of a bit."""
    rate = Fraction(bits_per_cycle).limit_denominator(max(250, round(2 / bits_per_cycle)))
    first = int(start * rate.denominator)
    phase, tick = Signal(range(rate.denominator), init=first), Signal()
    wraps = phase >= rate.denominator - rate.numerator
    m.d.sync += [phase.eq(phase + Mux(wraps, rate.numerator - rate.denominator, rate.numerator)), tick.eq(wraps)]
    with m.If(~running):
        m.d.sync += [phase.eq(first), tick.eq(0)]
    return tick


class UartReceiver(Block):
    """`byte` is good for the one cycle of `valid`."""

    line: In(1, init=1)
    byte: Out(8)
    valid: Out(1)

    def __init__(self, bits_per_cycle: float) -> None:
        self.bits_per_cycle = bits_per_cycle
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, level, running = Module(), Signal(init=1), Signal()
        m.submodules.synchroniser = cdc.FFSynchronizer(self.line, level, init=1)
        # Seeing the start bit and registering the tick take about two cycles.
        tick = _bit_ticks(m, self.bits_per_cycle, running, start=0.5 + 1.5 * self.bits_per_cycle)
        bit = Counter(m, BITS_PER_BYTE, tick, "bit")
        m.d.sync += [running.eq(Mux(running, ~bit.wraps, ~level)), self.valid.eq(bit.wraps & level)]
        with m.If(tick & ~bit.last):
            m.d.sync += self.byte.eq(Cat(self.byte[1:], level))
        return m


class UartTransmitter(Block):
    i: In(stream.Signature(8))
    line: Out(1, init=1)

    def __init__(self, bits_per_cycle: float) -> None:
        self.bits_per_cycle = bits_per_cycle
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, pending = Module(), Signal(9, init=0x1FF)
        tick = _bit_ticks(m, self.bits_per_cycle, Value.cast(1), start=0)
        bit = Counter(m, BITS_PER_BYTE, tick, "bit")
        m.d.comb += [self.i.ready.eq(bit.wraps), self.line.eq(pending[0])]
        with m.If(self.i.ready & self.i.valid):
            m.d.sync += pending.eq(Cat(0, self.i.payload))
        with m.Elif(tick):
            m.d.sync += pending.eq(Cat(pending[1:], 1))
        return m
