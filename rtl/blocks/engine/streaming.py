"""Brings in the part of the program that the memory cannot hold, one word at a time."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value

from ...plan.engine.program import Program
from ...plan.spram import FLASH_WORD_CYCLES, LOAD_SPRAMS
from ..logic import Counter, fires
from ..weights import LOAD


class Streaming:
    """From the last resident word on, each fetch stops the sequencer until the next word lies in the streaming row.

    That takes a fixed time if `words` keeps pace. The clock stands still while a result is written, as the sequencer's
    does, so those cycles simply add up.

    Attributes:
        stays: High with a fetch after which the program's address must not move on.
        stops: High if the sequencer must stand still in the next cycle.
        load: The `LOAD` port that was given, with the streamed words on it too.
    """

    def __init__(
        self, m: Module, program: Program, words: Any, load: Any, *, fetches: Value, restart: Value, stolen: Value
    ) -> None:
        self.stays = Signal()
        resident = Counter(m, program.resident_words, fetches & ~self.stays, "resident_word")
        m.d.sync += self.stays.eq(resident.wraps | (self.stays & ~restart))

        busy = Signal()
        settled = Signal()
        settling = Counter(m, program.schedule.settling_cycles, busy & ~settled & ~stolen, "settling")
        is_due = Signal()
        wait = Counter(m, FLASH_WORD_CYCLES, settled & ~stolen & (words.valid | ~is_due), "streaming_wait")
        m.d.comb += [is_due.eq(wait.last), words.ready.eq(wait.last & ~stolen)]
        part = Counter(m, LOAD_SPRAMS, fires(words), "streamed_part")
        self.stops = (fetches & (self.stays | resident.last)) | (busy & ~part.wraps)
        m.d.sync += [busy.eq(self.stops), settled.eq(settling.wraps | (settled & ~part.wraps))]

        self.load: Any = Signal(LOAD, reset_less=True)
        m.d.sync += [
            self.load.write.eq(load.write | fires(words)),
            self.load.block.eq(Mux(busy, part.value, load.block)),
            self.load.row.eq(Mux(busy, program.streaming_row, load.row)),
            self.load.word.eq(Mux(busy, words.payload, load.word)),
        ]
