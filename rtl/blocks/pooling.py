"""Max pooling on a stream: along each row, then down the columns."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..plan.stages import LONGEST_SHIFT_REGISTER, PoolStage, Sweep
from .logic import Component, Counter, beats, fires
from .memories import build_ram
from .streams import chain


class StreamingPool(Component):
    """Takes up to a beat of `i` each cycle, and gives each window's maximum on `o` as its last pixel passes."""

    def __init__(self, stage: PoolStage) -> None:
        self.stage = stage
        signature = beats(stage.values, stage.lanes)
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        sweeps = {f"sweep{index}": _RunningMax(self.stage, sweep) for index, sweep in enumerate(self.stage.sweeps)}
        chain(m, wiring.flipped(self.i), sweeps, wiring.flipped(self.o))
        return m


class _RunningMax(Component):
    """Compares each beat with the best so far at its place in the run. Only a window's last run is passed on."""

    def __init__(self, stage: PoolStage, sweep: Sweep) -> None:
        self.memories = stage.memories
        self.sweep = sweep
        signature = beats(stage.values, stage.lanes)
        super().__init__({"i": In(signature), "o": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        moves = fires(self.i)
        beat = Counter(m, self.sweep.run, moves, "beat")
        run = Counter(m, self.sweep.extent, beat.wraps, "run")
        # The restart drops runs at the end of the axis that do not fill a window.
        in_window = Counter(m, self.sweep.window, beat.wraps, "place", restart=run.last)

        best: Any = Signal(self.i.payload.shape(), reset_less=True)
        earlier: Any = Signal(self.i.payload.shape())
        m.d.comb += earlier.eq(self._delayed(m, best.as_value(), moves))
        starts_window = in_window.value == 0
        with m.If(moves):
            pairs = zip(self.i.payload, earlier, strict=True)
            m.d.sync += best.eq(Cat(Mux(starts_window | (new > old), new, old) for new, old in pairs))
        m.d.comb += [self.o.payload.eq(best), self.i.ready.eq(~self.o.valid | self.o.ready)]
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & in_window.last)
        return m

    def _delayed(self, m: Module, value: Value, moves: Value) -> Value:
        """What `value` was `run - 1` beats ago. It is a register itself, so that is its place in the last run."""
        registers = self.sweep.run - 1
        if registers > LONGEST_SHIFT_REGISTER:
            value = self._through_ram(m, value, moves, depth=registers - 1)
            registers = 1
        for _ in range(registers):
            register = Signal(len(value), reset_less=True, name="earlier")
            with m.If(moves):
                m.d.sync += register.eq(value)
            value = register
        return value

    def _through_ram(self, m: Module, value: Value, moves: Value, depth: int) -> Value:
        """What `value` was `depth` beats ago. Each beat overwrites the word that the beat before it has read."""
        writer, reader = build_ram(m, self.memories, depth, len(value))
        address = Counter(m, depth, moves, "address")
        previous_address = Signal.like(writer.addr, init=depth - 1)
        with m.If(moves):
            m.d.sync += previous_address.eq(address.value)
        m.d.comb += [writer.en.eq(moves), writer.addr.eq(previous_address), writer.data.eq(value)]
        m.d.comb += [reader.en.eq(moves), reader.addr.eq(address.value)]
        return reader.data
