"""The driver against a line that answers with anything at all."""

from contextlib import suppress
from unittest.mock import patch

import numpy as np
from evo_export.core import EvoExportError
from evo_export.fpga import Device
from evo_export.fpga.links import Uart
from evo_export.fpga.protocol import END, HELLO, IDENTITY, MEASUREMENT, VERSION, WireFormat, decode, encode
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import digits_network

NETWORK = digits_network()
FORMAT = WireFormat(NETWORK, Uart(3_000_000))
hellos = st.builds(
    lambda clock, cycles, passed: IDENTITY.pack(VERSION, FORMAT.model_hash, clock) + MEASUREMENT.pack(cycles, passed),
    st.sampled_from([48_000_000, 0, 2**32 - 1]),
    st.sampled_from([800, 0, 1]),
    st.sampled_from([True, True, False]),
)
payloads = hellos | st.binary(max_size=30).map(bytes([VERSION]).__add__) | st.binary(max_size=50)


class Line:
    """Answers each frame with noise, and then under the frame's own tag and a right checksum."""

    port, baudrate, in_waiting = "a test", 3_000_000, 64

    def __init__(self, replies, hello):
        self.replies, self.hello, self.waiting = iter(replies), hello, b""

    def write(self, data):
        tag = decode(data.strip(bytes([END])))[0]
        noise, payload = next(self.replies, (b"", self.hello if tag & HELLO else b""))
        self.waiting += noise + bytes([END]) + encode(tag, payload)

    def read(self, count):
        data, self.waiting = self.waiting[:count], self.waiting[count:]
        return data

    def __getattr__(self, name):
        return lambda: None


@given(st.binary(max_size=60))
def test_any_bytes_decode_to_nothing_or_to_what_encodes_them(frame):
    assert (found := decode(frame)) is None or encode(*found)[:-1] == frame


@settings(max_examples=60)
@given(st.lists(st.tuples(st.binary(max_size=20), payloads), max_size=4), hellos)
def test_any_replies_end_in_scores_or_in_a_clear_error(replies, hello):
    line = Line(replies, hello)
    with (
        patch("serial.serial_for_url", lambda *_, **__: line),
        suppress(EvoExportError),
    ):
        with Device("a test", NETWORK, timeout=0.005, patience=0.02) as device:
            assert device.scores(np.zeros((1, 8, 8, 1), np.uint8)).shape == (1, 10)
