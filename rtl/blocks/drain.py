"""Empties the array's slots in pixel order, through the requantiser, into a stream."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..plan.folding import Fold
from .logic import Block, Counter, Credits, beats, delay, delay_control, index_shape, select, select_latency
from .requantiser import Requantiser
from .streams import Queue


class Drain(Block):
    """A beat starts only once the queue has room for it, so the pipeline in between never stalls."""

    def __init__(self, fold: Fold, sums: Any) -> None:
        self.fold = fold
        super().__init__(
            {
                "slot_filled": In(1),
                "slot_freed": Out(1),
                "read_slot": Out(index_shape(fold.slots)),
                "sums": In(sums),
                "o": Out(beats(fold.work.outputs, fold.lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold = Module(), self.fold
        m.submodules.queue = queue = Queue(self.o.signature, fold.queue_depth, fold.memories)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        filled = Credits(m, most=fold.slots, start=0, name="filled_slots")
        m.d.comb += filled.give.eq(self.slot_filled)

        # The first pixel lane waits for each slot of a block; the last one frees it.
        go, waits, first_lane = Signal(), Signal(init=1), Signal(init=1)
        m.d.comb += go.eq(queue.has_room & (filled.available | ~waits))
        m.d.comb += [queue.reserve.eq(go), filled.take.eq(go & waits)]
        beat = Counter(m, fold.beats_per_pixel, go, "beat")
        part = Counter(m, fold.beats_per_slot, go, "part", restart=beat.last)
        lane = Counter(m, fold.pixels, beat.wraps, "lane")
        slot_ends = part.last | beat.last
        with m.If(beat.wraps):
            m.d.sync += first_lane.eq(lane.last)
        with m.If(go):
            m.d.sync += waits.eq(Mux(beat.last, lane.last, slot_ends & first_lane))
        m.d.sync += self.slot_freed.eq(go & slot_ends & lane.last)

        slot, block_start = Signal(index_shape(fold.slots)), Signal(index_shape(fold.slots))
        following = Mux(slot == fold.slots - 1, 0, slot + 1)
        with m.If(go & slot_ends):
            m.d.sync += slot.eq(Mux(beat.last & ~lane.last, block_start, following))
        with m.If(lane.wraps):
            m.d.sync += block_start.eq(following)
        m.d.comb += self.read_slot.eq(delay(m, slot))

        time = 1 + fold.slot_latency  # from `go` to the sums
        width = fold.lanes * fold.work.accumulator.bits
        part_index, time = delay(m, part.value, time), time + select_latency(fold.beats_per_slot)
        parts = [
            [row.as_value().word_select(index, width) for index in range(fold.beats_per_slot)] for row in self.sums
        ]
        chosen = select(m, [select(m, row, part_index) for row in parts], delay(m, lane.value, time))
        time += select_latency(fold.pixels)

        requantiser = Requantiser(fold)
        table, sums = requantiser.table, Signal(beats(fold.work.accumulator, fold.lanes).members["payload"].shape)
        table_latency = fold.memories.rom_latency(*table.shape)
        word = fold.memories.build_rom(m, table, delay(m, beat.value, max(0, time - table_latency)))
        m.d.comb += sums.eq(delay(m, chosen, max(0, table_latency - time)))
        values, latency = requantiser.build(m, list(sums), word)
        m.d.comb += queue.write.eq(delay_control(m, go, max(time, table_latency) + latency))
        m.d.comb += queue.payload.eq(Cat(values))
        return m
