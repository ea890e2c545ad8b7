"""A sensor's raw samples to codes."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...core.network import Interval
from ..blocks.logic import Component, Counter, beats, delay, fires, lookup
from ..plan.front import Line


class Scaler(Component):
    """Takes each channel's value in turn on `i`, and gives its code on `o`. It multiplies one bit in each cycle."""

    def __init__(self, lines: Sequence[Line], samples: Interval, codes: Interval) -> None:
        self.lines = lines
        self.codes = codes
        super().__init__({"i": In(beats(samples, 1)), "o": Out(beats(codes, 1))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        channel = Counter(m, len(self.lines), fires(self.o), "channel")

        def constant(field: str) -> Value:
            return delay(m, lookup([getattr(line, field) for line in self.lines], channel.value))

        first, span, slope, intercept = map(constant, ("first", "span", "slope", "intercept"))
        distance_bits = max(1, *(line.span.bit_length() for line in self.lines))
        shift = self.lines[0].shift
        sample = Signal(self.i.payload[0].shape(), reset_less=True)
        distance = Signal((sample - first).shape(), reset_less=True)
        # The sum moves right as the distance's bits are used up, lowest first, and so never needs their width too.
        total = Signal(max(len(slope), len(intercept)), reset_less=True)
        is_below = Signal(reset_less=True)
        is_above = Signal(reset_less=True)
        multiplies = Signal()
        bit = Counter(m, distance_bits, multiplies, "distance_bit")

        with m.FSM():
            with m.State("Take"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += sample.eq(self.i.payload[0])
                with m.If(self.i.valid):
                    m.next = "Subtract"
            with m.State("Subtract"):
                m.d.sync += distance.eq(sample - first)
                m.next = "Compare"
            with m.State("Compare"):
                m.d.sync += [is_below.eq(distance[-1]), is_above.eq(~(distance - span)[-1]), total.eq(intercept)]
                m.next = "Multiply"
            with m.State("Multiply"):
                m.d.comb += multiplies.eq(1)
                m.d.sync += total.eq((total + Mux(distance[0], slope, 0)).shift_right(1))
                m.d.sync += distance.eq(distance.shift_right(1))
                with m.If(bit.last):
                    m.next = "Give"
            with m.State("Give"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "Take"
        code = total.shift_right(max(0, shift - distance_bits))
        m.d.comb += self.o.payload[0].eq(Mux(is_below, 0, Mux(is_above, self.codes.high, code)))
        return m
