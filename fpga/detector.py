"""Picks from a microphone's answers, which come every hop, those that are detections.

A classifier names a class for any window, even a silent one or one with half a word in it. So a detection is the one
answer whose window has a loud stretch in its middle, unless its class is background. For anomalies, it is the flag.
"""

from typing import Any

import numpy as np
from amaranth.hdl import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from ..core.sound import SAMPLE_BITS
from ..core.streams import Stream
from ..rtl.blocks.logic import Component, Counter, delay, exceeds, lookup
from .microphone import Microphone


def hops_in_window(stream: Stream) -> int:
    return max(1, round(stream.window / stream.hop))


def detections(
    stream: Stream, microphone: Microphone, samples: NDArray[np.int16], scores: NDArray[np.integer]
) -> NDArray[np.bool_]:
    """The golden model of the two circuits below: for each answer, whether it is a detection."""
    if microphone.flag is not None:
        return scores[:, microphone.flag] != 0
    is_loud = np.maximum(samples, ~samples) >> microphone.quiet_bits > 0
    ends = stream.samples_for(1) + stream.hop * np.arange(len(scores))
    centred = []
    age = quiet = rest = 0
    for part in np.split(is_loud, ends)[:-1]:
        if rest:
            rest -= 1
        elif age or part.any():
            age += 1
            quiet = 0 if part.any() else quiet + 1
        centred.append(age + quiet >= hops_in_window(stream))
        if centred[-1]:
            # A sound that fills the window must not be reported again at once.
            rest = 0 if quiet else hops_in_window(stream) // 2
            age = quiet = 0
    return np.array(centred, bool) & ~np.isin(scores.argmax(axis=1), microphone.background)


class LoudnessGate(Component):
    """Watches the samples on their way into the core.

    Ports:
        sample, sample_arrives: Each sample, at least five cycles after the one before.
        window_ends: A pulse a few cycles after each window's last sample.
        is_centred: With that pulse, whether the window is as quiet after a loud stretch as before it.
    """

    sample: In(signed(SAMPLE_BITS))
    sample_arrives: In(1)
    window_ends: Out(1)
    is_centred: Out(1)

    def __init__(self, stream: Stream, microphone: Microphone) -> None:
        self.stream = stream
        self.microphone = microphone
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stream = self.stream
        hops = hops_in_window(stream)
        missing = Signal(range(max(stream.window, stream.hop)), init=stream.window - 1)
        is_last = delay(m, missing == 0)
        top = self.sample[self.microphone.quiet_bits :]
        was_loud = Signal()
        with m.If(self.sample_arrives):
            m.d.sync += missing.eq(Mux(is_last, stream.hop - 1, missing - 1))
            m.d.sync += was_loud.eq(was_loud | (top.any() & ~top.all()))

        # These count hops: since the sound began, since it ended, and until the gate listens again.
        age, quiet, rest = (Signal(range(hops + 1), name=name) for name in ("age", "quiet", "rest"))
        hop_ends = delay(m, self.sample_arrives & is_last, reset=True)
        with m.If(hop_ends):
            m.d.sync += was_loud.eq(0)
            with m.If(rest.any()):
                m.d.sync += rest.eq(rest - 1)
            with m.Elif(age.any() | was_loud):
                m.d.sync += [age.eq(age + 1), quiet.eq(Mux(was_loud, 0, quiet + 1))]
        m.d.sync += self.is_centred.eq(age + quiet >= hops)
        m.d.comb += self.window_ends.eq(delay(m, hop_ends, 2, reset=True))
        with m.If(self.window_ends & self.is_centred):
            m.d.sync += [age.eq(0), quiet.eq(0), rest.eq(Mux(quiet.any(), 0, hops // 2))]
        return m


class ScoreJudge(Component):
    """Watches the scores on their way to the host.

    Ports:
        score, score_leaves: Each score, which has been there for some cycles when it leaves.
        counts: After an answer's last score, whether it is flagged, or is of no background class.
    """

    def __init__(self, microphone: Microphone, score_count: int, score_bits: int) -> None:
        self.microphone = microphone
        self.score_count = score_count
        super().__init__({"score": In(signed(score_bits)), "score_leaves": In(1), "counts": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        microphone = self.microphone
        index = Counter(m, self.score_count, self.score_leaves, "score_index")
        if microphone.flag is not None:
            with m.If(self.score_leaves & (index.value == microphone.flag)):
                m.d.sync += self.counts.eq(self.score[0])
        elif microphone.background:
            best = Signal.like(self.score, reset_less=True)
            is_best: Value = delay(m, (index.value == 0) | exceeds(self.score, best))
            counted = [int(number not in microphone.background) for number in range(self.score_count)]
            with m.If(self.score_leaves & is_best):
                m.d.sync += [best.eq(self.score), self.counts.eq(lookup(counted, index.value))]
        return m
