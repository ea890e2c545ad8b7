"""The wire format, shared by the host and the gateware: SLIP frames of a tag, a payload and a CRC-16."""

import binascii
import hashlib
import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..core.costs import costs, weight_count
from ..core.encoding import Codes
from ..core.network import Network
from ..core.stored import network_hash
from ..core.streams import Stream
from ..rtl.plan.core_plan import input_value_bytes, score_range
from ..rtl.plan.front import front_cycles
from ..rtl.plan.spram import FLASH_WORD_CYCLES
from .links import Link

VERSION, STREAM_VERSION, MICROPHONE_VERSION = 1, 2, 3
"""A board takes images from the host, or a stream's samples from the host, or those of a microphone."""
TAKES_TURNS = 0x10
"""This bit beside the version says that the core takes no input while it works on a sample."""
DETECTED, OVERRUN = 1, 2
"""The flags that follow the scores of a microphone's answer, as one more score."""
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
HELLO = 0x80
"""A tag with this bit asks for a restart and a self-test. Any other numbers an image, counting from that."""
TAGS = 0x80
"""Images are numbered modulo this."""
TIMED_IMAGES = 8
"""The self-test runs one image more, and counts the cycles from the first one's last score to the final one's."""
HASH_BYTES = 8
CRC_BYTES = 2
OVERHEAD_BYTES = 1 + CRC_BYTES
"""A frame's tag and CRC."""

IDENTITY = struct.Struct(f"<B{HASH_BYTES}sI")
MEASUREMENT = struct.Struct("<I?")

STREAM_BLOCK_BYTES = 128
"""The most of a stream's bytes in one request."""

_MOST_HOPS_IN_BLOCK = 4
_SPARE_TAGS = 8  # These are never in flight, so that a stale reply cannot pass for a new one.
_PACING_MARGIN = 1.03  # The two ends' clocks may differ by a few percent.


class Frame(NamedTuple):
    tag: int
    payload: bytes


class Hello(NamedTuple):
    """The reply to a hello: `IDENTITY`, then `MEASUREMENT`."""

    version: int
    model_hash: bytes
    clock_hz: int
    cycles: int
    """The cycles that `TIMED_IMAGES` took."""
    passed: bool

    @classmethod
    def parse(cls, payload: bytes) -> Hello:
        return cls(*IDENTITY.unpack_from(payload), *MEASUREMENT.unpack_from(payload, IDENTITY.size))

    @property
    def cycles_per_image(self) -> float:
        return self.cycles / TIMED_IMAGES

    @property
    def images_per_s(self) -> float:
        return self.clock_hz / self.cycles_per_image


@dataclass(frozen=True, eq=False)
class WireFormat:
    """The frames of one network, and their pace on one link."""

    network: Network
    link: Link
    has_microphone: bool = False
    takes_turns: bool = False

    @cached_property
    def stream(self) -> Stream | None:
        return Stream.of(self.network)

    @property
    def version(self) -> int:
        source = MICROPHONE_VERSION if self.has_microphone else STREAM_VERSION if self.stream else VERSION
        return source | TAKES_TURNS * self.takes_turns

    @cached_property
    def model_hash(self) -> bytes:
        digest = bytes.fromhex(network_hash(self.network))
        if self.stream:
            digest = hashlib.sha256(digest + f"{self.stream.hop} {self.stream.values.high}".encode()).digest()
        return digest[:HASH_BYTES]

    @property
    def value_bytes(self) -> int:
        return self.stream.value_bytes if self.stream else input_value_bytes(self.network)

    @property
    def image_bytes(self) -> int:
        """The payload of a request. A stream's is a block of its bytes, which may end anywhere."""
        if self.stream:
            return min(STREAM_BLOCK_BYTES, _MOST_HOPS_IN_BLOCK * self._answer_bytes)
        return self._answer_bytes

    @property
    def _answer_bytes(self) -> int:
        """The input that each further answer takes."""
        if self.stream:
            return self.stream.hop * self.stream.channels * self.value_bytes
        return self.network.graph.input_shape.size * self.value_bytes

    @cached_property
    def score_bytes(self) -> int:
        """A score is signed and little-endian, in as few bytes as hold any score."""
        return math.ceil(score_range(self.network).bits / 8)

    @property
    def longest_reply(self) -> int:
        """The bytes of a reply in which every byte is escaped, with an END on each side."""
        return 2 * (self._reply_scores * self.score_bytes + OVERHEAD_BYTES) + 2

    @property
    def _reply_scores(self) -> int:
        return self.network.graph.score_count + self.has_microphone

    def pack_image(self, image: Codes) -> bytes:
        return image.astype(f"<u{self.value_bytes}").tobytes()

    def unpack_scores(self, payload: bytes) -> list[int] | None:
        """None if the payload has the wrong length."""
        size = self.score_bytes
        if len(payload) != size * self._reply_scores:
            return None
        return [int.from_bytes(payload[at : at + size], "little", signed=True) for at in range(0, len(payload), size)]

    def request_period(self, core_images_per_s: float) -> int:
        """The fewest bytes from one request to the next, for neither the core nor the replies to fall behind.

        The host pads a shorter request with END bytes. That paces it by the line's own clock, so the board needs
        no flow control however long the host takes to read.
        """
        plain_request = self.image_bytes + OVERHEAD_BYTES + 1
        if gap := self.gap(core_images_per_s):
            return plain_request + gap
        answers = self.image_bytes / self._answer_bytes
        return max(plain_request, math.ceil(answers * self._answer_period(core_images_per_s)))

    @property
    def longest_self_test_s(self) -> float:
        """An engine's two samples, with one multiplier and every weight from the flash. No other core is slower."""
        graph = self.network.graph
        weights = sum(weight_count(graph, layer) for layer in graph.weighted())
        return 2 * (costs(graph).mults + weights * FLASH_WORD_CYCLES) / (self.link.slowest_clock_mhz * 1e6)

    def slowest_rate(self, hello: Hello) -> float:
        """The answers a second that a core gives on any input. A sound front end is slowest in silence."""
        return min(hello.images_per_s, hello.clock_hz / front_cycles(self.network))

    def gap(self, core_images_per_s: float) -> int:
        """The fewest END bytes behind a request. No image can wait ahead of an engine, as a stream's samples can."""
        return math.ceil(self._answer_period(core_images_per_s)) if self.takes_turns and not self.stream else 0

    def _answer_period(self, core_images_per_s: float) -> float:
        """In bytes of the line. An engine also waits for its scores to leave."""
        periods = self.link.bytes_per_s / core_images_per_s, self.longest_reply
        return _PACING_MARGIN * (sum(periods) if self.takes_turns else max(periods))

    def most_in_flight(self, core_images_per_s: float) -> int:
        """How many images may be unanswered: enough to keep the wire busy, but no more than the replies have room."""
        to_keep_busy = max(2, self.link.request_bytes_ahead // self.request_period(core_images_per_s))
        with_room = max(1, self.link.reply_buffer_bytes // self.longest_reply)
        if self.stream:
            return max(1, min(with_room, TAGS - _SPARE_TAGS) - _MOST_HOPS_IN_BLOCK)
        return min(to_keep_busy, with_room, TAGS - _SPARE_TAGS)

    def images_per_s(self, core_images_per_s: float) -> float:
        """The most that the link carries, for images with no byte that needs escaping."""
        return self.link.bytes_per_s / self.request_period(core_images_per_s) * self.image_bytes / self._answer_bytes


def encode(tag: int, payload: bytes = b"") -> bytes:
    body = bytes([tag]) + payload
    body += _crc(body).to_bytes(CRC_BYTES)
    escaped = body.replace(bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE]))
    return escaped.replace(bytes([END]), bytes([ESCAPE, ESCAPED_END])) + bytes([END])


def decode(frame: bytes) -> Frame | None:
    """Reads what lay between two END bytes. It gives None if that is damaged."""
    body = frame.replace(bytes([ESCAPE, ESCAPED_END]), bytes([END]))
    body = body.replace(bytes([ESCAPE, ESCAPED_ESCAPE]), bytes([ESCAPE]))
    return Frame(body[0], body[1:-CRC_BYTES]) if len(body) >= OVERHEAD_BYTES and _crc(body) == 0 else None


def _crc(body: bytes) -> int:
    return binascii.crc_hqx(body, 0xFFFF)
