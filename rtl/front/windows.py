"""Cuts a stream without end into windows that may overlap."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...targets.cells import Write
from ..blocks.logic import Component, Counter, Credits, delay, fires
from ..blocks.memories import build_buffer
from ..plan.memories import Memories


class SlidingWindows(Component):
    """Keeps the latest beats of `i` in a ring, and plays `window` of them on `o` after every `hop`.

    A window starts only once it is whole. Its first `hop` beats make room as they leave, and `spare` more can wait.
    """

    def __init__(self, signature: stream.Signature, window: int, hop: int, memories: Memories, spare: int = 0) -> None:
        self.window = window
        self.hop = hop
        self.new_beats = min(hop, window)
        """The beats that a window has, and the one before it had not."""
        self.depth = window + spare
        self.memories = memories
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        room = Credits(m, most=self.depth, start=self.depth, name="free_places")
        whole_windows = Credits(m, most=2 + (self.depth - self.window) // self.new_beats, start=0, name="whole_windows")
        write = self._store(m, room, whole_windows)

        # The RAM's read register is the output's.
        output_free = ~self.o.valid | self.o.ready
        reads = whole_windows.available & output_free
        in_window = Counter(m, self.window, reads, "beat_in_window")
        m.d.comb += whole_windows.take.eq(in_window.wraps)
        with m.If(output_free):
            m.d.sync += self.o.valid.eq(whole_windows.available)

        head = Signal(range(max(2, self.depth)))
        next_start = Signal.like(head)
        is_shared = Signal()  # This is high while the beats that are read belong to the next window too.
        following = Mux(head == self.depth - 1, 0, head + 1)
        with m.If(reads):
            m.d.sync += head.eq(Mux(in_window.last & is_shared, next_start, following))
            m.d.sync += is_shared.eq(~in_window.last & (is_shared | (in_window.value == self.new_beats - 1)))
        with m.If(~is_shared):
            m.d.sync += next_start.eq(following)
        m.d.comb += room.give.eq(delay(m, reads & ~is_shared, reset=True))
        m.d.comb += self.o.payload.eq(build_buffer(m, self.memories, self.depth, write, head, output_free))
        return m

    def _store(self, m: Module, room: Credits, whole_windows: Credits) -> Write:
        """Beats that lie between two windows are dropped."""
        in_gap = Signal()
        missing = Signal(range(max(2, self.window, self.hop)), init=self.window - 1)
        completes = Signal(init=self.window == 1)
        with m.If(fires(self.i)):
            m.d.sync += missing.eq(Mux(completes, self.hop - 1, missing - 1))
            m.d.sync += completes.eq(Mux(completes, self.hop == 1, missing == 1))
            if self.hop > self.window:
                m.d.sync += in_gap.eq(completes | (in_gap & (missing != self.window)))
        m.d.comb += [self.i.ready.eq(room.available), room.take.eq(fires(self.i) & ~in_gap)]
        m.d.comb += whole_windows.give.eq(delay(m, fires(self.i) & completes, reset=True))
        tail = Counter(m, self.depth, room.take, "tail")
        return Write(room.take, tail.value, Value.cast(self.i.payload))
