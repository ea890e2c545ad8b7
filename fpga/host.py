"""The host's side of the protocol."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Codes
from ..core.errors import BadInput, CheckFailed, LinkFailed
from ..core.network import Network
from ..core.streams import Stream, Windows
from ..core.system.progress import Progress, silent
from .links import Uart
from .protocol import (
    DETECTED,
    END,
    HELLO,
    IDENTITY,
    MEASUREMENT,
    MICROPHONE_VERSION,
    OVERRUN,
    STREAM_VERSION,
    TAGS,
    TAKES_TURNS,
    VERSION,
    Frame,
    Hello,
    WireFormat,
    decode,
    encode,
)

_RUNNING = "Running on the board"
_TIMEOUTS_TO_CONNECT = 5  # A port that has never answered gets less patience than one that has.


class _Lost(Exception):
    """A frame went missing or came out damaged."""


class Heard(NamedTuple):
    """The answer to one hop of a microphone."""

    hop: int
    """It counts from 0, which is the first whole window after the host connected."""
    scores: list[int]
    is_detection: bool


class Device:
    """A board that runs `network`'s bitstream. Opening it checks the model's hash and the self-test.

    `timeout` is the silence after which a frame counts as lost. The host then starts afresh with the first
    unanswered image, reopening the port if need be, and gives up after `patience` seconds without an answer.
    """

    def __init__(
        self, port: str, network: Network, *, baud: int = 3_000_000, timeout: float = 1, patience: float = 30
    ) -> None:
        self.network = network
        self.timeout = timeout
        self.patience = patience
        self.retries = 0
        """How often the link has had to start afresh."""
        self._format = WireFormat(network, Uart(baud))
        self._received = bytearray()
        self._hellos_sent = 0
        self._next_tag = 0
        self._has_requested = False
        self._port = self._format.link.open(port, write_timeout_s=patience)
        try:
            self.hello = self._connect(time.monotonic() + min(patience, _TIMEOUTS_TO_CONNECT * timeout))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._port.close()

    def scores(self, values: NDArray[Any], progress: Progress = silent) -> NDArray[np.int32]:
        """One row of scores for each sample of the user's own values, which pass through the network's encoding."""
        if stream := self._format.stream:
            windows, step = stream.apart(np.asarray(values))
            return self.run(windows, progress)[::step]
        return self.run(self.network.encode(values), progress)

    @property
    def has_microphone(self) -> bool:
        return self._format.has_microphone

    def listen(self) -> Iterator[Heard]:
        """A microphone's answers, without end. One that is damaged on its way is left out."""
        if not self.has_microphone:
            raise BadInput("the board has no microphone; build its bitstream with --source i2s")
        hop = -1
        while True:
            try:
                reply = self._read_frame(time.monotonic() + self.patience)
            except (_Lost, OSError) as error:
                raise LinkFailed(f"{self._port.name} has gone silent; check the cable, and start again") from error
            if reply and reply.tag < TAGS and (words := self._format.unpack_scores(reply.payload)):
                *scores, flags = words
                if flags & OVERRUN:
                    raise CheckFailed("the board has lost samples of its microphone; build it with a higher --rate")
                hop += 1 + (reply.tag - hop - 1) % TAGS
                yield Heard(hop, scores, bool(flags & DETECTED))

    def run(self, images: NDArray[Any], progress: Progress = silent) -> NDArray[np.int32]:
        """One row of scores for each input that is already encoded, or for each consecutive window of a stream."""
        stream = self._format.stream
        if self.has_microphone:
            raise BadInput("the board takes its samples from a microphone; for your own, build it without --source")
        if not stream:
            self.network.require_codes(images)
        elif not stream.has(images):
            raise BadInput("these are no consecutive windows of a stream's raw samples; call `scores` for any windows")
        rows: list[list[int]] = []
        deadline = time.monotonic() + self.patience
        while True:
            answered = len(rows)
            try:
                if stream:
                    self._send_samples(stream, images, rows, progress)
                else:
                    self._stream(images, rows, progress)
                return np.array(rows, np.int32)
            except _Lost, OSError:
                self.retries += 1
                if len(rows) > answered:
                    deadline = time.monotonic() + self.patience
                self.hello = self._connect(deadline)

    def _stream(self, images: Codes, rows: list[list[int]], progress: Progress) -> None:
        """Appends to `rows` the scores of the images that it does not have yet."""
        core_rate = self.hello.images_per_s
        period = self._format.request_period(core_rate)
        gap = self._format.gap(core_rate)
        most_in_flight = self._format.most_in_flight(core_rate)
        in_flight = deque[int]()
        while len(rows) < len(images):
            while len(in_flight) < most_in_flight and len(rows) + len(in_flight) < len(images):
                image = self._format.pack_image(images[len(rows) + len(in_flight)])
                in_flight.append(self._request(image, period, gap))
            rows.append(self._read_scores(in_flight.popleft(), self.timeout + 2 / core_rate))
            progress(_RUNNING, len(rows) / len(images))

    def _send_samples(self, stream: Stream, windows: Windows, rows: list[list[int]], progress: Progress) -> None:
        """The same for a stream, which starts afresh with the first unanswered window."""
        if self._has_requested:
            self.hello = self._greet(self.timeout + self.patience)
        core_rate = self._format.slowest_rate(self.hello)
        period = self._format.request_period(core_rate)
        most_in_flight = self._format.most_in_flight(core_rate)
        first = len(rows)
        samples = stream.samples(windows[first:]).tobytes()
        block = self._format.image_bytes
        wait = self.timeout + (2 + stream.window / stream.hop) / core_rate

        def read_until(count: int) -> None:
            while len(rows) < min(count, len(windows)):
                rows.append(self._read_scores((len(rows) - first) % TAGS, wait))
                progress(_RUNNING, len(rows) / len(windows))

        for start in range(0, len(samples), block):
            self._request(samples[start : start + block].ljust(block, b"\0"), period)
            sent = (start + block) // (stream.channels * stream.value_bytes)
            read_until(first + 1 + (sent - stream.window) // stream.hop - most_in_flight)
        read_until(len(windows))

    def _request(self, payload: bytes, period: int, gap: int = 0) -> int:
        """Gives the request's tag."""
        tag = self._next_tag
        self._has_requested = True
        self._port.write((encode(tag, payload) + bytes([END] * gap)).ljust(period, bytes([END])))
        self._next_tag = (tag + 1) % TAGS
        return tag

    def _read_scores(self, tag: int, wait: float) -> list[int]:
        reply = self._read_frame(time.monotonic() + wait)
        scores = self._format.unpack_scores(reply.payload) if reply and reply.tag == tag else None
        if scores is None:
            raise _Lost
        return scores

    def _connect(self, deadline: float) -> Hello:
        wait = self.timeout + self._format.longest_self_test_s
        while time.monotonic() < deadline:
            try:
                return self._greet(wait)
            except _Lost:
                wait *= 2  # Each hello restarts the self-test, which takes a slow core long.
            except OSError:
                self._port.reopen()
        raise LinkFailed(
            f"no answer from {self._port.name}; check the cable, and that the board has an evo-export bitstream"
        )

    def _greet(self, wait: float) -> Hello:
        # A tag of its own tells this reply from earlier ones, which may still be on their way.
        # The bare HELLO is left to the report that a board sends by itself at power-on.
        self._hellos_sent += 1
        tag = HELLO | (self._hellos_sent % (TAGS - 1) + 1)
        self._next_tag = 0
        self._has_requested = False
        self._port.write(bytes([END]) + encode(tag))
        deadline = time.monotonic() + wait
        while True:
            reply = self._read_frame(deadline)
            if reply and reply.tag == tag:
                return self._checked_hello(reply.payload)

    def _checked_hello(self, payload: bytes) -> Hello:
        if not payload or payload[0] & ~TAKES_TURNS not in (VERSION, STREAM_VERSION, MICROPHONE_VERSION):
            raise BadInput("the board's bitstream is from another release of evo-export; build it again")
        if len(payload) != IDENTITY.size + MEASUREMENT.size:
            raise _Lost
        hello = Hello.parse(payload)
        if hello.model_hash != self._format.model_hash:
            raise BadInput(
                f"the board runs the model {hello.model_hash.hex()}, not {self._format.model_hash.hex()}; "
                "load this model's bitstream, or pass the --model, --mac and --hop that it was built with"
            )
        if not hello.passed:
            raise CheckFailed("the board fails its self-test; load the bitstream again")
        if not hello.cycles or not hello.clock_hz:
            raise _Lost
        has_microphone = hello.version & ~TAKES_TURNS == MICROPHONE_VERSION
        self._format = replace(self._format, has_microphone=has_microphone, takes_turns=hello.version >= TAKES_TURNS)
        return hello

    def _read_frame(self, deadline: float) -> Frame | None:
        """The next frame, or None if it is damaged."""
        while True:
            frame, ended, rest = self._received.lstrip(bytes([END])).partition(bytes([END]))
            if ended:
                self._received = rest
                return decode(bytes(frame))
            if time.monotonic() > deadline:
                raise _Lost
            self._received += self._port.read()
