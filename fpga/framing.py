"""The gateware's side of the frames in `protocol`."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import crc, stream
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.logic import Block, delay, fires
from .protocol import END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, HELLO, TAGS

_CRC = crc.catalog.CRC16_IBM_3740(data_width=8)


class RequestReader(Block):
    """Passes pixels on as they come, and vouches for them at the frame's end.

    After a damaged or missing frame, or on `overflow`, it passes nothing on until the next hello.
    """

    byte: In(8)
    valid: In(1)
    overflow: In(1)
    pixel: Out(8)
    pixel_valid: Out(1)
    image_ok: Out(1)
    hello: Out(1)
    hello_tag: Out(8, init=HELLO)

    def __init__(self, image_bytes: int) -> None:
        self.image_bytes = image_bytes
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, escaped, lost = Module(), Signal(), Signal(init=1)
        ends = delay(m, self.valid & (self.byte == END), reset=True)
        arrives = delay(m, self.valid & (self.byte != END) & (self.byte != ESCAPE), reset=True)
        with m.If(self.valid):
            m.d.sync += escaped.eq(self.byte == ESCAPE)
            m.d.sync += self.pixel.eq(Mux(escaped, Mux(self.byte == ESCAPED_END, END, ESCAPE), self.byte))
        m.submodules.crc = checksum = _CRC.create()
        m.d.comb += [checksum.data.eq(self.pixel), checksum.valid.eq(arrives), checksum.start.eq(ends)]

        # Bytes are many cycles apart, so every comparison has time to pass through a register.
        count, tag, expected, in_image = Signal(range(self.image_bytes + 5)), Signal(8), Signal(range(TAGS)), Signal()
        empty, too_long = delay(m, count == 0), delay(m, count == self.image_bytes + 4)
        is_hello = delay(m, checksum.match_detected & (count == 3) & (tag & HELLO).any())
        last_pixel = delay(m, count == self.image_bytes)
        in_turn = delay(m, tag == expected)
        is_image = delay(m, checksum.match_detected & (count == self.image_bytes + 3) & in_turn & ~lost)
        with m.If(arrives & ~too_long):
            m.d.sync += [count.eq(count + 1), in_image.eq(empty | (in_image & ~last_pixel))]
            with m.If(empty):
                m.d.sync += tag.eq(self.pixel)
        m.d.comb += self.pixel_valid.eq(arrives & in_image & in_turn & ~lost)
        m.d.sync += [self.image_ok.eq(ends & is_image), self.hello.eq(ends & is_hello)]
        with m.If(ends):
            m.d.sync += [count.eq(0), in_image.eq(0)]
            with m.If(is_hello):
                m.d.sync += [self.hello_tag.eq(tag), expected.eq(0), lost.eq(0)]
            with m.Elif(is_image):
                m.d.sync += expected.eq(expected + 1)
            with m.Elif(~empty):
                m.d.sync += lost.eq(1)
        with m.If(self.overflow):
            m.d.sync += lost.eq(1)
        return m


class ReplyWriter(Block):
    """Wraps the bytes up to each `last` in END bytes, with escapes and a checksum."""

    i: In(stream.Signature(8))
    last: In(1)
    o: Out(stream.Signature(8))

    def elaborate(self, platform: Any) -> Module:
        m, byte, in_body, escaping = Module(), Signal(8), Signal(), Signal()
        m.submodules.crc = checksum = _CRC.create()
        # The UART takes a byte only every many cycles, so what it is offered may lag behind the state.
        plain = delay(m, byte)
        special = delay(m, in_body & ((plain == END) | (plain == ESCAPE)))
        escaped = Mux(plain == END, ESCAPED_END, ESCAPED_ESCAPE)
        m.d.sync += self.o.payload.eq(Mux(escaping, escaped, Mux(special, ESCAPE, plain)))
        sent = delay(m, fires(self.o) & (escaping | ~special), reset=True)
        with m.If(fires(self.o)):
            m.d.sync += escaping.eq(special & ~escaping)
        offers = Signal()
        m.d.comb += [self.o.valid.eq(delay(m, offers, 3, reset=True)), checksum.data.eq(plain)]

        with m.FSM():
            for state, following, value in (
                ("open", "body", END),
                ("body", "high", self.i.payload),
                ("high", "low", checksum.crc[8:]),
                ("low", "close", checksum.crc[:8]),
                ("close", "open", END),
            ):
                with m.State(state):
                    m.d.comb += [byte.eq(value), in_body.eq(state not in ("open", "close"))]
                    m.d.comb += offers.eq(self.i.valid if state in ("open", "body") else 1)
                    m.d.comb += checksum.start.eq(state == "open")
                    if state == "body":
                        m.d.comb += [self.i.ready.eq(sent), checksum.valid.eq(sent)]
                    with m.If(sent & self.last if state == "body" else sent):
                        m.next = following
        return m
