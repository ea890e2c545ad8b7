"""Walks the loops of `plan/engine/schedule.py`, and issues one operation each cycle. Nothing behind it can stall."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ...plan.engine.schedule import HEADER_WORDS, Schedule
from ..logic import Counter, delay, wire

OPERATION = data.StructLayout(
    dict.fromkeys(
        (
            *("fetches", "fetches_header", "fetches_numbers", "fetches_tap", "fetches_weights"),
            *("reads", "steps", "starts_tap", "ends_run", "ends_pixel", "ends_row", "ends_pass"),
        ),
        1,
    )
)
"""All flags are low in a cycle without an operation.

Fields:
    fetches: It takes the program's next word. One of the next four flags says what that is.
    reads: It takes a word of a map, for its own step and those after it.
    steps: The array multiplies. The remaining flags say where in the loops that step lies.
"""


class Loop:
    """Counts down from `limit` to 0 and round again, like a `Counter` whose count a header gives."""

    def __init__(self, m: Module, limit: Value, enable: Value, restart: Value, name: str) -> None:
        self.left = Signal(len(limit), reset_less=True, name=f"{name}_left")
        """The rounds that will follow this one."""
        self.last = Signal(reset_less=True, name=f"last_{name}")
        self.wraps = enable & self.last
        with m.If(enable | restart):
            m.d.sync += [self.left.eq(self.left - 1), self.last.eq(self.left == 1)]
            with m.If(self.last | restart):
                m.d.sync += [self.left.eq(limit), self.last.eq(limit == 0)]


class Sequencer:
    """Its states are the lines of the schedule. It starts by waiting for the input, so the program can be loaded first.

    Attributes:
        advance: Driven by the engine. The sequencer stands still while it is low.
        input_ends: Driven by the engine, with the input's last beat.
        scores_wait: Driven by the engine. A pause does not end while it is high.
        operation: This cycle's `OPERATION`.
        tap: The number of its tap's entry.
        column, row: Its loops over the output's pixels. They stand at the last cycle's operation.
        takes_input: High while the intake may run.
        prepares: High while a pass's header, numbers and taps are fetched.
        prepares_routine: High while the numbers of the first pass after the input or a pause are fetched.
        resumes, restarts: A pulse at the end of each pause, and at the end of the last.
    """

    def __init__(self, m: Module, schedule: Schedule, header: Any) -> None:
        self._m = m
        self._header = header
        self.advance = Signal()
        self.input_ends = Signal()
        self.scores_wait = Signal()
        self.operation: Any = Signal(OPERATION)
        self.takes_input = Signal(init=1)
        self.prepares = Signal()
        self._running = Signal()
        self._issue_steps(schedule)
        self._change_states(schedule)

    def _change_states(self, schedule: Schedule) -> None:
        m = self._m
        header = self._header
        operation = self.operation
        in_header, in_numbers, in_taps, pausing = (Signal(name=name) for name in ("header", "numbers", "taps", "pause"))
        m.d.comb += [
            operation.fetches_header.eq(self.advance & in_header),
            operation.fetches_numbers.eq(self.advance & in_numbers),
            operation.fetches_tap.eq(self.advance & in_taps),
            operation.fetches.eq((self.advance & self.prepares) | operation.fetches_weights),
        ]
        header_ends = Counter(m, HEADER_WORDS, operation.fetches_header, "header_word").wraps
        numbers_end = Counter(m, schedule.number_words, operation.fetches_numbers, "number_word").wraps
        has_taps = header.tap_words.any()
        tap_words = Signal(len(header.tap_words), reset_less=True)
        at_last_tap = Signal(reset_less=True)
        with m.If(self.advance):
            m.d.sync += tap_words.eq(Mux(in_taps, tap_words - 1, header.tap_words))
            m.d.sync += at_last_tap.eq(in_taps & (tap_words == 2))
        taps_end = operation.fetches_tap & at_last_tap
        prepared = wire(m, (numbers_end & ~has_taps) | taps_end)

        waits = Signal()
        pause = Counter(m, schedule.pause_cycles - 1, self.advance & pausing & ~waits, "pause")
        m.d.comb += waits.eq(pause.last & delay(m, self.scores_wait))
        self.resumes = delay(m, pause.wraps, reset=True)
        self.restarts = delay(m, pause.wraps & header.is_last, reset=True)
        goes_on = delay(m, self.input_ends | (pause.wraps & ~header.is_last), reset=True)
        between_passes = Signal()
        pass_is_over = self.advance & between_passes
        starts_pass = goes_on | (pass_is_over & ~header.pauses)

        for state, enters, leaves in (
            (self.takes_input, self.restarts, self.input_ends),
            (self.prepares, starts_pass, prepared),
            (in_header, starts_pass, header_ends),
            (in_numbers, header_ends, numbers_end),
            (in_taps, numbers_end & has_taps, taps_end),
            (self._running, prepared, operation.ends_pass),
            (between_passes, operation.ends_pass, self.advance),
            (pausing, pass_is_over & header.pauses, pause.wraps),
        ):
            m.d.sync += state.eq(enters | (state & ~leaves))
        has_paused = Signal(init=1)
        m.d.sync += has_paused.eq(pausing | (has_paused & ~self._running))
        self.prepares_routine = in_numbers & has_paused

    def _issue_steps(self, schedule: Schedule) -> None:
        m = self._m
        header = self._header
        operation = self.operation
        needs_word = Signal(reset_less=True)
        first_of_tap = Signal(reset_less=True)
        # There is a set bit for each word of the step's weights that is still to be fetched.
        owed = Signal(len(header.fetches), reset_less=True)
        owes_two = Cat(owed, Const(0))[1]
        active = self.advance & self._running
        steps = wire(m, active & (~owed[0] | (~owes_two & ~needs_word)))

        in_tap = Loop(m, header.steps, steps, self.prepares, "step")
        in_run = Loop(m, header.taps, in_tap.wraps, self.prepares, "tap")
        in_pixel = Loop(m, header.runs, in_run.wraps, self.prepares, "run")
        # The two outer loops follow a cycle late, which keeps the chain of enables short.
        self.column = Loop(m, header.columns, delay(m, operation.ends_pixel), self.prepares, "column")
        self.row = Loop(m, header.rows, delay(m, operation.ends_row), self.prepares, "row")
        m.d.comb += [
            operation.fetches_weights.eq(active & owed[0]),
            operation.reads.eq(steps & needs_word),
            operation.steps.eq(steps),
            operation.starts_tap.eq(steps & first_of_tap),
            operation.ends_run.eq(in_run.wraps),
            operation.ends_pixel.eq(in_pixel.wraps),
            operation.ends_row.eq(in_pixel.wraps & self.column.last),
            operation.ends_pass.eq(in_pixel.wraps & self.column.last & self.row.last),
        ]

        in_word = Counter(m, schedule.array.steps_per_word, steps, "step_in_word", restart=in_tap.last)
        loading = Signal(reset_less=True)
        goes_on_loading = loading & ~header.holds_weights & ~(in_tap.last & in_run.last)
        with m.If(self.prepares):
            m.d.sync += [owed.eq(header.fetches), loading.eq(1), needs_word.eq(1), first_of_tap.eq(1)]
        with m.Elif(steps):
            m.d.sync += [owed.eq(Mux(goes_on_loading, header.fetches, 0)), loading.eq(goes_on_loading)]
            m.d.sync += [needs_word.eq(in_word.last | in_tap.last | header.depthwise), first_of_tap.eq(in_tap.last)]
        with m.Elif(active):
            m.d.sync += owed.eq(owed >> 1)

        self.tap = Signal(range(schedule.tap_depth))
        with m.If(in_tap.wraps):
            m.d.sync += self.tap.eq(Mux(in_run.last & in_pixel.last, 0, self.tap + 1))
