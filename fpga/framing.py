"""The gateware's side of the frames in `protocol`."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import crc, data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.logic import Component, delay, fires
from .links.link import BYTES, RECEIVED_BYTES
from .protocol import END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, HELLO, OVERHEAD_BYTES, TAGS

_CRC = crc.catalog.CRC16_IBM_3740(data_width=8)
_OFFER_LATENCY = 3  # A reply's byte passes this many registers on its way to the transceiver.

REQUESTS = wiring.Signature(
    {
        "image_bytes": Out(RECEIVED_BYTES),
        "image_ok": Out(1),
        "hello_tag": Out(8, init=HELLO),
        "overflow": In(1),
    }
)
"""What the reader hands to the session.

Members:
    image_bytes: An image's bytes as they arrive, before its checksum is known.
    image_ok: A pulse after an image's frame, if that was whole and in turn.
    hello_tag: The tag of the latest hello.
    overflow: A pulse if the session had no room for a byte.
"""
REPLIES = stream.Signature(data.StructLayout({"byte": 8, "last": 1}))
"""The tags and payloads of replies, with `last` set on each one's final byte."""


class RequestReader(Component):
    """After a damaged or missing frame, or an overflow, it passes nothing on until the next hello.

    Ports:
        i: The link's bytes. They are many cycles apart, so every comparison has time to pass through a register.
        requests: The images, as `REQUESTS`.
        hello: A pulse after a whole hello.
    """

    i: In(RECEIVED_BYTES)
    requests: Out(REQUESTS)
    hello: Out(1)

    def __init__(self, image_bytes: int) -> None:
        self.image_bytes = image_bytes
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        byte, byte_arrives, frame_ends = self._unescape(m)
        m.submodules.crc = checksum = _CRC.create()
        m.d.comb += [checksum.data.eq(byte), checksum.valid.eq(byte_arrives), checksum.start.eq(frame_ends)]

        # The length stops at one more than any good frame has.
        image_length = self.image_bytes + OVERHEAD_BYTES
        length = Signal(range(image_length + 2))
        tag = Signal(8)
        in_image = Signal()
        empty = delay(m, length == 0)
        too_long = delay(m, length == image_length + 1)
        at_last_image_byte = delay(m, length == self.image_bytes)
        with m.If(byte_arrives & ~too_long):
            m.d.sync += length.eq(length + 1)
            m.d.sync += in_image.eq(empty | (in_image & ~at_last_image_byte))
            with m.If(empty):
                m.d.sync += tag.eq(byte)

        awaits_hello = Signal(init=1)
        expected_tag = Signal(range(TAGS))
        in_turn = delay(m, tag == expected_tag)
        is_hello = delay(m, checksum.match_detected & (length == OVERHEAD_BYTES) & (tag & HELLO).any())
        is_image = delay(m, checksum.match_detected & (length == image_length) & in_turn & ~awaits_hello)
        m.d.comb += self.requests.image_bytes.payload.eq(byte)
        m.d.comb += self.requests.image_bytes.valid.eq(byte_arrives & in_image & in_turn & ~awaits_hello)
        m.d.sync += self.requests.image_ok.eq(frame_ends & is_image)
        m.d.sync += self.hello.eq(frame_ends & is_hello)
        with m.If(frame_ends):
            m.d.sync += [length.eq(0), in_image.eq(0)]
            with m.If(is_hello):
                m.d.sync += [self.requests.hello_tag.eq(tag), expected_tag.eq(0), awaits_hello.eq(0)]
            with m.Elif(is_image):
                m.d.sync += expected_tag.eq(expected_tag + 1)
            with m.Elif(~empty):
                m.d.sync += awaits_hello.eq(1)
        with m.If(self.requests.overflow):
            m.d.sync += awaits_hello.eq(1)
        return m

    def _unescape(self, m: Module) -> tuple[Value, Value, Value]:
        """A frame's byte, a pulse for each such byte, and a pulse for each END; all a cycle after `i`."""
        raw = self.i.payload
        byte = Signal(8)
        after_escape = Signal()
        with m.If(self.i.valid):
            m.d.sync += after_escape.eq(raw == ESCAPE)
            m.d.sync += byte.eq(Mux(after_escape, Mux(raw == ESCAPED_END, END, ESCAPE), raw))
        byte_arrives = delay(m, self.i.valid & (raw != END) & (raw != ESCAPE), reset=True)
        frame_ends = delay(m, self.i.valid & (raw == END), reset=True)
        return byte, byte_arrives, frame_ends


class ReplyWriter(Component):
    """Wraps each reply of `i` in END bytes on `o`, with escapes and a checksum.

    The link takes a byte only every many cycles, so what `o` offers may lag a few cycles behind the state.
    """

    i: In(REPLIES)
    o: Out(BYTES)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = checksum = _CRC.create()
        # Each state says which byte is due, whether it is there yet, and whether it may need an escape.
        due = Signal(8)
        offers = Signal()
        in_frame = Signal()

        plain = delay(m, due)
        needs_escape = delay(m, in_frame & ((plain == END) | (plain == ESCAPE)))
        after_escape = Signal()
        escaped = Mux(plain == END, ESCAPED_END, ESCAPED_ESCAPE)
        m.d.sync += self.o.payload.eq(Mux(after_escape, escaped, Mux(needs_escape, ESCAPE, plain)))
        with m.If(fires(self.o)):
            m.d.sync += after_escape.eq(needs_escape & ~after_escape)
        sent = delay(m, fires(self.o) & (after_escape | ~needs_escape), reset=True)
        m.d.comb += self.o.valid.eq(delay(m, offers, _OFFER_LATENCY, reset=True))
        m.d.comb += [checksum.data.eq(plain), checksum.valid.eq(delay(m, self.i.ready, reset=True))]

        with m.FSM():
            with m.State("Open"):
                m.d.comb += [due.eq(END), offers.eq(self.i.valid), checksum.start.eq(1)]
                with m.If(sent):
                    m.next = "Body"
            with m.State("Body"):
                m.d.comb += [due.eq(self.i.payload.byte), offers.eq(self.i.valid), in_frame.eq(1)]
                m.d.comb += self.i.ready.eq(sent)
                with m.If(sent & self.i.payload.last):
                    m.next = "CRC high"
            with m.State("CRC high"):
                m.d.comb += [due.eq(checksum.crc[8:]), offers.eq(1), in_frame.eq(1)]
                with m.If(sent):
                    m.next = "CRC low"
            with m.State("CRC low"):
                m.d.comb += [due.eq(checksum.crc[:8]), offers.eq(1), in_frame.eq(1)]
                with m.If(sent):
                    m.next = "Close"
            with m.State("Close"):
                m.d.comb += [due.eq(END), offers.eq(1)]
                with m.If(sent):
                    m.next = "Open"
        return m
