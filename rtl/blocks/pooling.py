"""Pooling on a stream: maxima along each row and then down the columns, or a sum over the whole map."""

from collections.abc import Callable
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...targets.cells import Write
from ..plan.memories import Memories
from ..plan.stages import LONGEST_SHIFT_REGISTER, PoolStage, Sweep
from .logic import Component, Counter, beats, fires, larger
from .memories import build_buffer
from .streams import chain


class StreamingPool(Component):
    """Takes up to a beat of `i` each cycle, and gives each window's maximum on `o` as its last pixel passes."""

    def __init__(self, stage: PoolStage) -> None:
        self.stage = stage
        signature = beats(stage.values, stage.lanes)
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        signature = beats(self.stage.values, self.stage.lanes)
        sweeps = {
            f"sweep{index}": Reduction(larger, sweep, signature, signature, self.stage.memories)
            for index, sweep in enumerate(self.stage.sweeps)
        }
        chain(m, wiring.flipped(self.i), sweeps, wiring.flipped(self.o))
        return m


class Reduction(Component):
    """Combines each beat with the result so far at its place in the run. Only a window's last run is passed on."""

    def __init__(
        self,
        combine: Callable[[Value, Value], Value],
        sweep: Sweep,
        values: stream.Signature,
        results: stream.Signature,
        memories: Memories,
    ) -> None:
        self.combine = combine
        self.sweep = sweep
        self.memories = memories
        super().__init__({"i": In(values), "o": Out(results)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        moves = fires(self.i)
        beat = Counter(m, self.sweep.run, moves, "beat")
        run = Counter(m, self.sweep.extent, beat.wraps, "run")
        # The restart drops runs at the end of the axis that do not fill a window.
        in_window = Counter(m, self.sweep.window, beat.wraps, "place", restart=run.last)

        result: Any = Signal(self.o.payload.shape(), reset_less=True)
        earlier: Any = Signal(self.o.payload.shape())
        m.d.comb += earlier.eq(self._delayed(m, result.as_value(), moves))
        starts_window = Signal(init=1)
        with m.If(beat.wraps):
            m.d.sync += starts_window.eq(in_window.last | run.last)
        with m.If(moves):
            for lane, new, old in zip(result, self.i.payload, earlier, strict=True):
                m.d.sync += lane.eq(Mux(starts_window, new, self.combine(old, new)))
        m.d.comb += [self.o.payload.eq(result), self.i.ready.eq(~self.o.valid | self.o.ready)]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & in_window.last)
        return m

    def _delayed(self, m: Module, value: Value, moves: Value) -> Value:
        """What `value` was `run - 1` beats ago. It is a register itself, so that is its place in the last run."""
        registers = self.sweep.run - 1
        if registers > LONGEST_SHIFT_REGISTER:
            value = self._through_ram(m, value, moves, self.sweep.ram_depth)
            registers = 3 - self.memories.buffer_latency(self.sweep.ram_depth, len(value))
        for _ in range(registers):
            register = Signal(len(value), reset_less=True, name="earlier")
            with m.If(moves):
                m.d.sync += register.eq(value)
            value = register
        return value

    def _through_ram(self, m: Module, value: Value, moves: Value, depth: int) -> Value:
        """The RAM delays by `depth` beats, or one more if it has a register. A write follows each read."""
        address = Counter(m, depth, moves, "address")
        previous_address = Signal(range(depth), init=depth - 1)
        with m.If(moves):
            m.d.sync += previous_address.eq(address.value)
        return build_buffer(m, self.memories, depth, Write(moves, previous_address, value), address.value, moves)
