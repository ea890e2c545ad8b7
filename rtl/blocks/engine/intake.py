"""Takes a sample from the input stream, and shifts it through the memory's write register."""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from ....core.graph import INPUT
from ...plan.engine import EnginePlan
from ..logic import Counter, delay, lookup, wire


class Intake:
    """It follows the plan's `Intake`, with one beat or one pixel of padding each cycle.

    Attributes:
        ends: High in the cycle of a sample's last beat or padding.
        writes: High, a cycle after a beat, if that completes a word.
        to_next_word: With `writes`, the distance from that word's place to the next one's.
    """

    def __init__(self, m: Module, plan: EnginePlan, beats: Any, active: Value, written: Value) -> None:
        intake = plan.program.schedule.intake
        moves = Signal()
        place = Counter(m, intake.before + intake.taken + intake.after, moves, "place_in_line")
        line = Counter(m, intake.lines, place.wraps, "line")
        self.ends = line.wraps

        # Padding ahead of a line waits for the line's first beat, so that nothing moves while the program is loaded.
        in_front = Signal(init=intake.before > 0) if intake.before else Const(0)
        behind = Signal() if intake.after else Const(0)
        with m.If(moves):
            if intake.before:
                m.d.sync += in_front.eq(place.last | (in_front & (place.value != intake.before - 1)))
            if intake.after:
                m.d.sync += behind.eq(~place.last & (behind | (place.value == intake.before + intake.taken - 1)))
        takes = wire(m, ~in_front & ~behind)
        m.d.comb += [beats.ready.eq(active & takes), moves.eq(active & (beats.valid | behind))]

        shifts = delay(m, moves, reset=True)
        self._shift_in(m, plan, shifts, delay(m, Mux(takes, beats.payload.as_value(), _padding(plan))), written)
        if intake.unfolds:
            self.writes = shifts
        else:
            self.writes = Counter(m, intake.beats_per_word, shifts, "beat_in_word").wraps
        self.to_next_word = self._to_next_word(m, plan)

    def _shift_in(self, m: Module, plan: EnginePlan, shifts: Value, beat: Value, written: Value) -> None:
        schedule = plan.program.schedule
        lanes = schedule.intake.lanes
        field_bits = schedule.array.field_bits
        fields = [written.word_select(index, field_bits) for index in range(lanes * schedule.intake.beats_per_word)]
        values = [beat.word_select(lane, len(beat) // lanes) for lane in range(lanes)]
        with m.If(shifts):
            m.d.sync += [field.eq(value) for field, value in zip(fields, fields[lanes:] + values, strict=True)]

    def _to_next_word(self, m: Module, plan: EnginePlan) -> Value:
        """A pixel's words come one after another, but lie a plane apart."""
        stored = plan.program.schedule.intake.stored
        pixels = stored.shape.pixels
        if stored.planes == 1 or pixels == 1:
            return Const(1)
        plane = Counter(m, stored.planes, self.writes, "plane")
        back = (1 - (stored.planes - 1) * pixels) % (1 << plan.program.address_bits)
        return wire(m, lookup([pixels, back], plane.last))


def _padding(plan: EnginePlan) -> Value:
    """The beat beside the map. Only an unfolded map's is ever used."""
    schedule = plan.program.schedule
    pad = schedule.array.routines[0].numbers.pad if schedule.intake.unfolds else None
    codes = np.zeros(schedule.intake.lanes, np.int64) if pad is None else pad
    return Cat(Const(code, plan.network.ranges[INPUT].bits) for code in codes.tolist())
