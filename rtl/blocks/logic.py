"""Small circuits that every block is made of."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring

from ...core.network import Interval


class Block(wiring.Component):
    """A component whose ports, which Amaranth makes at run time, a type checker accepts."""

    if TYPE_CHECKING:

        def __getattr__(self, port: str) -> Any: ...


def shape_of(values: Interval) -> range:
    """Amaranth sizes a signal from a range. Verilog has no zero-width wire, so this holds at least 0 and 1."""
    return range(min(values.low, 0), max(values.high, 1) + 1)


def index_shape(count: int) -> range:
    return range(max(count, 2))


def beats(values: Interval, lanes: int) -> stream.Signature:
    """A stream of `lanes` neighbouring channels. Lanes past a pixel's last channel carry no meaning."""
    return stream.Signature(data.ArrayLayout(shape_of(values), lanes))


def fires(port: Any) -> Value:
    return port.valid & port.ready


def wire(m: Module, value: Value, shape: Any = None) -> Signal:
    signal = Signal(value.shape() if shape is None else shape, name="w")
    m.d.comb += signal.eq(value)
    return signal


def delay(m: Module, value: Any, cycles: int = 1, *, reset: bool = False) -> Any:
    """Only control signals need `reset`; data without it places and routes more easily."""
    for _ in range(cycles):
        register = Signal(value.shape(), reset_less=not reset, name="r")
        m.d.sync += register.eq(value)
        value = register
    return value


def delay_control(m: Module, value: Any, cycles: int) -> Any:
    """Only the first register has a reset. That is enough in a stage, whose reset lasts until the rest have emptied."""
    return delay(m, delay(m, value, min(cycles, 1), reset=True), cycles - 1)


def lookup(table: Sequence[int], index: Value) -> Value:
    """A small constant table, in logic."""
    if len(set(table)) == 1:
        return Const(table[0], shape_of(Interval(table[0], table[0])))
    shape = shape_of(Interval(min(table), max(table)))
    return pick([Const(entry, shape) for entry in table], index)


def pick(values: Sequence[Value], index: Value) -> Value:
    """`values[index]`; an index past the end gives any of them, which keeps the multiplexer small."""
    if len(values) == 1:
        return values[0]
    bit = (len(values) - 1).bit_length() - 1
    return Mux(index[bit], pick(values[1 << bit :], index), pick(values[: 1 << bit], index))


def select(m: Module, values: Sequence[Value], index: Value) -> Value:
    """`values[index]`, `select_latency` cycles later."""
    while len(values) > 1:
        groups = [values[start : start + 8] for start in range(0, len(values), 8)]
        values = [delay(m, pick(group, index)) for group in groups]
        index = delay(m, index[3:]) if len(values) > 1 else index
    return values[0]


def select_latency(count: int) -> int:
    return ((count - 1).bit_length() + 2) // 3


class Counter:
    """Counts from 0 to `count - 1` and round again. `last` comes from a register, so counters nest cheaply."""

    def __init__(self, m: Module, count: int, step: Value | int, name: str, restart: Value | int = 0) -> None:
        """A step while `restart` is set goes back to 0 early."""
        self.count = count
        self.value: Value = Const(0, 1)
        self.last: Value = Const(1)
        if count > 1:
            self.value, self.last = Signal(range(count), name=name), Signal(name=f"{name}_last")
            with m.If(step):
                m.d.sync += [self.value.eq(self.value + 1), self.last.eq(self.value == count - 2)]
                with m.If(self.last | restart):
                    m.d.sync += [self.value.eq(0), self.last.eq(0)]
        self.wraps = self.last & step


class Credits:
    """A count of things that one side gives and the other takes, one at a time and only while `available`."""

    def __init__(self, m: Module, *, most: int, start: int, name: str) -> None:
        self.give = Signal(index_shape(most + 1), name=f"{name}_give")
        self.take = Signal(name=f"{name}_take")
        self.available = Signal(init=start > 0, name=f"{name}_available")
        count = Signal(index_shape(most + 1), init=start, name=name)
        m.d.sync += count.eq(count + self.give - self.take)
        m.d.sync += self.available.eq(self.give.any() | count[1:].any() | (count[0] & ~self.take))
