"""The wire format, shared by the host and the gateware: SLIP frames of a tag, a payload and a CRC-16."""

import binascii
import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..core.network import Interval, Network
from ..core.stored import network_hash

VERSION = 1
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
HELLO = 0x80
"""A tag with this bit asks for a restart and a self-test. Any other numbers an image, counting from that."""
TAGS = 0x80
BITS_PER_BYTE = 10
TIMED_IMAGES = 8
"""The self-test runs one image more, and counts the cycles from the first one's last score to the final one's."""

IDENTITY = struct.Struct("<B8sI")
MEASUREMENT = struct.Struct("<I?")


class Hello(NamedTuple):
    """The reply to a hello: `IDENTITY`, then `MEASUREMENT`."""

    version: int
    model_hash: bytes
    clock_hz: int
    cycles: int
    passed: bool

    @classmethod
    def parse(cls, payload: bytes) -> "Hello":
        return cls(*IDENTITY.unpack_from(payload), *MEASUREMENT.unpack_from(payload, IDENTITY.size))

    @property
    def cycles_per_image(self) -> float:
        return self.cycles / TIMED_IMAGES

    @property
    def images_per_s(self) -> float:
        return self.clock_hz / self.cycles_per_image


@dataclass(frozen=True, eq=False)
class WireFormat:
    """The frames of one network."""

    network: Network

    @cached_property
    def model_hash(self) -> bytes:
        return bytes.fromhex(network_hash(self.network))[:8]

    @property
    def image_bytes(self) -> int:
        return self.network.graph.input_shape.size

    @cached_property
    def score_bytes(self) -> int:
        """Signed and little-endian; as few as hold any score."""
        network = self.network
        *_, last = network.graph.weighted()
        low, high = (
            network.parameters[last.name].requantise(sums, network.ranges[last.name])
            for sums in network.sum_bounds(last)
        )
        return math.ceil(Interval(min(int(low.min()), -1), int(high.max())).bits / 8)

    def request_period(self, core_images_per_s: float, baud: int) -> int:
        """The fewest bytes from one request to the next, for neither the core nor the replies to fall behind.

        The host pads a shorter request with END bytes. That paces it by the line's own clock, so the board needs
        no flow control however long the host takes to read.
        """
        longest_reply = 2 * (self.network.graph.score_count * self.score_bytes + 3) + 2
        core = baud / BITS_PER_BYTE / core_images_per_s
        return max(self.image_bytes + 4, math.ceil(1.03 * max(longest_reply, core)))

    def images_per_s(self, core_images_per_s: float, baud: int) -> float:
        """Over the link, for images with no byte that needs escaping."""
        return baud / BITS_PER_BYTE / self.request_period(core_images_per_s, baud)


def encode(tag: int, payload: bytes = b"") -> bytes:
    body = bytes([tag]) + payload
    body += _crc(body).to_bytes(2)
    escaped = body.replace(bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE]))
    return escaped.replace(bytes([END]), bytes([ESCAPE, ESCAPED_END])) + bytes([END])


def decode(frame: bytes) -> tuple[int, bytes] | None:
    """The tag and payload of what lay between two END bytes; None if it is damaged."""
    body = frame.replace(bytes([ESCAPE, ESCAPED_END]), bytes([END]))
    body = body.replace(bytes([ESCAPE, ESCAPED_ESCAPE]), bytes([ESCAPE]))
    return (body[0], body[1:-2]) if len(body) >= 3 and _crc(body) == 0 else None


def _crc(body: bytes) -> int:
    return binascii.crc_hqx(body, 0xFFFF)
