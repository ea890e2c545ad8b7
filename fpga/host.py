"""The host's side of the link."""

import time
from collections import deque
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

import numpy as np
import serial
from numpy.typing import NDArray

from ..core.encoding import Codes
from ..core.errors import BadInput, CheckFailed, LinkFailed
from ..core.network import Network
from ..core.system.progress import Progress, silent
from .protocol import END, HELLO, IDENTITY, MEASUREMENT, TAGS, VERSION, Hello, WireFormat, decode, encode

_BYTES_AHEAD = 16_384  # three times what the line carries while a USB bridge sits on a reply, 16 ms by default


class _Lost(Exception):
    """A frame went missing or came out damaged."""


class Device:
    """A board that runs `network`'s bitstream. Opening it checks the model's hash and the self-test.

    `timeout` is the silence after which a frame counts as lost. The host then starts afresh with the first
    unanswered image, reopening the port if need be, and gives up after `patience` seconds without an answer.
    """

    def __init__(
        self, port: str, network: Network, *, baud: int = 3_000_000, timeout: float = 1, patience: float = 30
    ) -> None:
        self.layout, self.timeout, self.patience = WireFormat(network), timeout, patience
        self.retries = 0
        """How often the link has had to start afresh."""
        self._received, self._hellos = bytearray(), 0
        try:
            self._line = serial.serial_for_url(port, baud, timeout=0.02, write_timeout=patience)
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot open the port {port}: {error}; is the board plugged in?") from error
        try:
            self.hello = self._connect(time.monotonic() + min(patience, 5 * timeout))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._line.close()

    def scores(self, values: NDArray[Any], progress: Progress = silent) -> NDArray[np.int32]:
        """One row of scores for each sample of the user's own values, which pass through the network's encoding."""
        return self.run(self.layout.network.encode(values), progress)

    def run(self, images: Codes, progress: Progress = silent) -> NDArray[np.int32]:
        """One row of scores for each input that is already encoded."""
        self.layout.network.require_codes(images)
        rows: list[list[int]] = []
        deadline = time.monotonic() + self.patience
        while True:
            answered = len(rows)
            try:
                self._stream(images, rows, progress)
                return np.array(rows, np.int32)
            except (_Lost, OSError):
                self.retries += 1
                deadline = time.monotonic() + self.patience if len(rows) > answered else deadline
                self.hello = self._connect(deadline)

    def _stream(self, images: Codes, rows: list[list[int]], progress: Progress) -> None:
        period, size = self.layout.request_period(self.hello.images_per_s, self._line.baudrate), self.layout.score_bytes
        window, waiting = min(max(2, _BYTES_AHEAD // period), TAGS - 8), deque[int]()
        while len(rows) < len(images):
            while len(waiting) < window and len(rows) + len(waiting) < len(images):
                request = encode(self._tag, images[len(rows) + len(waiting)].tobytes())
                self._line.write(request.ljust(period, bytes([END])))
                waiting.append(self._tag)
                self._tag = (self._tag + 1) % TAGS
            reply = decode(self._read_frame(self.timeout + 2 / self.hello.images_per_s))
            if not reply or (reply[0], len(reply[1])) != (
                waiting.popleft(),
                size * self.layout.network.graph.score_count,
            ):
                raise _Lost
            rows.append(
                [
                    int.from_bytes(reply[1][at : at + size], "little", signed=True)
                    for at in range(0, len(reply[1]), size)
                ]
            )
            progress("Classifying on the board", len(rows) / len(images))

    def _connect(self, deadline: float) -> Hello:
        wait = self.timeout
        while time.monotonic() < deadline:
            try:
                return self._greet(wait)
            except _Lost:
                wait *= 2  # each hello restarts the self-test, which takes a slow core long
            except OSError:
                with suppress(Exception):  # pyserial lets the terminal driver's own errors through here
                    self._line.close()
                    time.sleep(0.2)
                    self._line.open()
        raise LinkFailed(
            f"no answer from {self._line.port}; check the cable, and that the board has an evo-export bitstream"
        )

    def _greet(self, wait: float) -> Hello:
        # A tag of its own tells this reply from earlier ones, which may still be on their way.
        self._hellos += 1
        tag, self._tag = HELLO | self._hellos % (TAGS - 1) + 1, 0
        self._line.write(bytes([END]) + encode(tag))
        deadline = time.monotonic() + wait
        while not (reply := decode(self._read_frame(deadline - time.monotonic()))) or reply[0] != tag:
            pass
        if reply[1][:1] != bytes([VERSION]):
            raise BadInput("the board's bitstream is from another release of evo-export; build it again")
        if len(reply[1]) != IDENTITY.size + MEASUREMENT.size:
            raise _Lost
        hello = Hello.parse(reply[1])
        if hello.model_hash != self.layout.model_hash:
            raise BadInput(
                f"the board runs the model {hello.model_hash.hex()}, not {self.layout.model_hash.hex()}; "
                "load this model's bitstream, or pass the --model and --mac that it was built with"
            )
        if not hello.passed:
            raise CheckFailed("the board fails its self-test; load the bitstream again")
        if not hello.cycles or not hello.clock_hz:
            raise _Lost
        return hello

    def _read_frame(self, wait: float) -> bytes:
        deadline = time.monotonic() + wait
        while True:
            frame, ended, rest = self._received.lstrip(bytes([END])).partition(bytes([END]))
            if ended:
                self._received = rest
                return bytes(frame)
            if time.monotonic() > deadline:
                raise _Lost
            self._received += self._line.read(max(1, self._line.in_waiting))
