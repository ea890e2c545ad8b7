"""An I2S microphone of the INMP441's and the ICS-43434's kind: the user's choices, its clock, and its receiver."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import cdc, wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from ..core import defaults
from ..core.errors import BadInput, DoesNotFit
from ..core.network import Interval
from ..core.sound import SAMPLE_BITS
from ..rtl.blocks.logic import Component, Counter, beats, delay

MICROPHONE_PINS: dict[str, wiring.Member] = {"i2s_sck": Out(1), "i2s_ws": Out(1, init=1), "i2s_sd": In(1)}
WORD_BITS = 24
_CLOCKS_IN_FRAME = 64
_LEGAL_RATES_HZ = ((7812.5, 18_750), (23_000, 50_000))
"""Those of both microphones: the INMP441's clock runs at 0.5 to 3.2 MHz, and the ICS-43434 has two modes."""
_MOST_WORDS_IN_SAMPLE = 8
_RATE_TOLERANCE = 0.03  # This is half a semitone.
_DB_PER_BIT = 6
_SAMPLES = Interval.of_width(SAMPLE_BITS, signed=True)


class Clocking(NamedTuple):
    divider: int
    """The chip's cycles in one of SCK. It is a whole number, since jitter would be noise in the microphone."""
    words_in_sample: int
    """How many of the microphone's words are averaged into one sample. It is a power of two."""

    @classmethod
    def of(cls, clock_hz: int, sample_rate: int) -> Clocking:
        for words in (1 << shift for shift in range(_MOST_WORDS_IN_SAMPLE.bit_length())):
            clocking = cls(max(1, round(clock_hz / (_CLOCKS_IN_FRAME * words * sample_rate))), words)
            rate = clock_hz / clocking.sample_cycles
            is_legal = any(low <= rate * words <= high for low, high in _LEGAL_RATES_HZ)
            if is_legal and abs(rate / sample_rate - 1) <= _RATE_TOLERANCE:
                return clocking
        raise DoesNotFit(
            f"a clock of {clock_hz / 1e6:g} MHz cannot run a microphone for the model's {sample_rate:,} Hz; "
            "make the model from recordings at 8 or 16 kHz"
        )

    @property
    def sample_cycles(self) -> int:
        return self.divider * _CLOCKS_IN_FRAME * self.words_in_sample


@dataclass(frozen=True, kw_only=True)
class Microphone:
    pins: tuple[str, ...] = ()
    """SCK, WS and SD, as a connector's pins or the package's. None at all stands for the board's usual ones."""
    gain_db: int = defaults.MICROPHONE_GAIN_DB
    threshold_db: int = defaults.MICROPHONE_THRESHOLD_DB
    """A sample is loud from this level on, after the gain. Full scale is 0."""
    background: tuple[int, ...] = ()
    """The classes that are never a detection."""
    flag: int | None = None
    """The score that flags an anomaly. If there is one, it alone makes a detection."""

    def __post_init__(self) -> None:
        gains = range(0, _DB_PER_BIT * (WORD_BITS - SAMPLE_BITS) + 1, _DB_PER_BIT)
        thresholds = range(-_DB_PER_BIT * (SAMPLE_BITS - 1), 0, _DB_PER_BIT)
        for option, value, allowed in (("--gain", self.gain_db, gains), ("--threshold", self.threshold_db, thresholds)):
            if value not in allowed:
                raise BadInput(f"{option} must be from {allowed[0]} to {allowed[-1]} dB, in steps of {_DB_PER_BIT}")

    @property
    def gain_bits(self) -> int:
        return self.gain_db // _DB_PER_BIT

    @property
    def quiet_bits(self) -> int:
        """A sample is quiet if this many bits and a sign hold it."""
        return SAMPLE_BITS - 1 + self.threshold_db // _DB_PER_BIT

    def samples(self, words: NDArray[np.integer], clocking: Clocking) -> NDArray[np.int16]:
        """What the receiver makes of the microphone's words."""
        clipped = (words >> WORD_BITS - SAMPLE_BITS - self.gain_bits).clip(*_SAMPLES)
        return (clipped.reshape(-1, clocking.words_in_sample).sum(axis=1) // clocking.words_in_sample).astype(np.int16)

    def words(self, samples: NDArray[np.integer], clocking: Clocking) -> NDArray[np.int32]:
        """Words from which the receiver makes these samples."""
        return np.repeat(samples.astype(np.int32) << WORD_BITS - SAMPLE_BITS - self.gain_bits, clocking.words_in_sample)


class I2sReceiver(Component):
    """Drives the microphone's clocks, and takes its left channel.

    Ports:
        runs: The clocks stop within a frame once this is low.
        o: The samples. Each waits there until the next one is whole.
        overrun: A pulse if a sample was replaced before it was taken.
        One more port for each of `MICROPHONE_PINS`.
    """

    def __init__(self, microphone: Microphone, clocking: Clocking) -> None:
        self.microphone = microphone
        self.clocking = clocking
        super().__init__({"runs": In(1), "o": Out(beats(_SAMPLES, 1)), "overrun": Out(1), **MICROPHONE_PINS})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, word_is_whole = self._receive(m)
        fits = word[SAMPLE_BITS - 1 :].all() | ~word[SAMPLE_BITS - 1 :].any()
        clipped = Mux(fits, word[:SAMPLE_BITS], Cat((~word[-1]).replicate(SAMPLE_BITS - 1), word[-1])).as_signed()

        count = self.clocking.words_in_sample
        sample_is_whole = word_is_whole
        sample = clipped
        if count > 1:
            in_sample = Counter(m, count, word_is_whole, "word_in_sample")
            total = Signal(signed(SAMPLE_BITS + count.bit_length() - 1))
            sample_is_whole = delay(m, in_sample.wraps, reset=True)
            sample = total[-SAMPLE_BITS:]
            # The word has been still for a cycle by now, so its register is up to date.
            registered = delay(m, clipped)
            with m.If(word_is_whole):
                m.d.sync += total.eq(total + registered)
            with m.If(sample_is_whole):
                m.d.sync += total.eq(0)

        waits = self.o.valid & ~self.o.ready
        m.d.sync += [self.o.valid.eq(sample_is_whole | waits), self.overrun.eq(sample_is_whole & waits)]
        with m.If(sample_is_whole):
            m.d.sync += self.o.payload[0].eq(sample)
        return m

    def _receive(self, m: Module) -> tuple[Value, Value]:
        """The word's bits that the gain leaves, and a pulse some cycles after the last of them."""
        divider = self.clocking.divider
        # No reset reaches the clocks, since it could cut a pulse short. They stop and start only where the right
        # channel begins, so the microphone sees WS fall before its first word.
        right_channel = _CLOCKS_IN_FRAME // 2
        slot = Signal(range(_CLOCKS_IN_FRAME), init=right_channel, reset_less=True)
        cycle = Signal(range(divider), reset_less=True)
        is_running = Signal(reset_less=True)
        sck = Signal(reset_less=True)
        falls = delay(m, cycle == divider - 2)
        m.d.sync += cycle.eq(Mux(falls, 0, cycle + is_running))
        m.d.sync += sck.eq(~falls & (sck | (cycle == divider // 2)))
        with m.If(~is_running | (falls & (slot == right_channel - 1))):
            m.d.sync += is_running.eq(self.runs)
        m.d.comb += [self.i2s_sck.eq(sck), self.i2s_ws.eq(slot[-1])]

        data = Signal()
        m.submodules.synchroniser = cdc.FFSynchronizer(self.i2s_sd, data)
        word = Signal(SAMPLE_BITS + self.microphone.gain_bits, reset_less=True)
        # A bit is taken just before SCK falls, when it has had longest to settle. The top one is in slot 1.
        with m.If(falls):
            m.d.sync += [slot.eq(slot + 1), word.eq(Cat(data, word))]
        return word, delay(m, falls & (slot == len(word)), 2, reset=True)
