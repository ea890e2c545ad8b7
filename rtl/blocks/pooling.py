"""Max pooling on a stream: along each row, then down the columns."""

import math
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from ...core.layers import Kernel, Shape
from ...core.network import Interval
from .logic import Block, Counter, beats, fires
from .storage import Memories
from .streams import chain

LONGEST_SHIFT_REGISTER = 4


@dataclass(frozen=True)
class Sweep:
    """Along one axis: `extent` runs of `run` beats each, with a maximum over every `window` runs."""

    run: int
    window: int
    extent: int


@dataclass(frozen=True)
class Pooling:
    name: str
    source: Shape
    size: Kernel
    values: Interval
    lanes: int
    memories: Memories

    @property
    def sweeps(self) -> list[Sweep]:
        per_pixel = math.ceil(self.source.channels / self.lanes)
        across = Sweep(per_pixel, self.size[1], self.source.width)
        down = Sweep(per_pixel * (self.source.width // self.size[1]), self.size[0], self.source.height)
        return [sweep for sweep in (across, down) if sweep.window > 1]


class MaxPoolStage(Block):
    def __init__(self, pooling: Pooling) -> None:
        self.pooling = pooling
        signature = beats(pooling.values, pooling.lanes)
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        sweeps = {f"sweep{index}": _RunningMax(self.pooling, sweep) for index, sweep in enumerate(self.pooling.sweeps)}
        chain(m, self.i, sweeps, self.o)
        return m


class _RunningMax(Block):
    def __init__(self, pooling: Pooling, sweep: Sweep) -> None:
        self.memories, self.sweep = pooling.memories, sweep
        signature = beats(pooling.values, pooling.lanes)
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m, sweep = Module(), self.sweep
        moves = Signal()
        m.d.comb += moves.eq(fires(self.i))
        beat = Counter(m, sweep.run, moves, "beat")
        run = Counter(m, sweep.extent, beat.wraps, "run")
        place = Counter(m, sweep.window, beat.wraps, "place", restart=run.last)

        best: Any = Signal(self.i.payload.shape(), reset_less=True)
        earlier: Any = Signal(self.i.payload.shape())
        m.d.comb += earlier.eq(self._delayed(m, best.as_value(), moves))
        starts = place.value == 0
        with m.If(moves):
            pairs = zip(self.i.payload, earlier, strict=True)
            m.d.sync += best.eq(Cat(Mux(starts | (new > old), new, old) for new, old in pairs))
        m.d.comb += [self.o.payload.eq(best), self.i.ready.eq(~self.o.valid | self.o.ready)]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & place.last)
        return m

    def _delayed(self, m: Module, value: Value, moves: Value) -> Value:
        """What `value` was one run, less one beat, ago."""
        beats_left = self.sweep.run - 1
        if beats_left > LONGEST_SHIFT_REGISTER:
            write, read = self.memories.build_ram(m, beats_left - 1, len(value))
            address = Counter(m, beats_left - 1, moves, "address")
            m.d.comb += [write.en.eq(moves), write.data.eq(value), read.en.eq(moves), read.addr.eq(address.value)]
            previous = Signal.like(write.addr, init=beats_left - 2)
            with m.If(moves):
                m.d.sync += previous.eq(address.value)
            m.d.comb += write.addr.eq(previous)
            value, beats_left = read.data, 1
        for _ in range(beats_left):
            register = Signal(len(value), reset_less=True, name="earlier")
            with m.If(moves):
                m.d.sync += register.eq(value)
            value = register
        return value
