"""Empties the array's slots in pixel order, through the requantiser, into a stream."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ..plan.folding import Fold
from ..plan.memories import select_latency
from ..plan.roms import requantiser_numbers, requantiser_rom
from .logic import Component, Counter, Credits, beats, delay, delay_control, index_shape, lanes_of, select
from .mac_array import slot_port
from .memories import build_rom, record_layout
from .requantiser import clipped, rescaled
from .streams import Queue


class Drain(Component):
    """A slot holds some channels of every pixel lane, but the output is one whole pixel after another.

    So the drain goes through a block's slots once for each pixel lane. The first lane waits for each slot to fill,
    and the last one frees it. A beat starts only once the queue has room for it, so the pipeline never stalls.

    Ports:
        slot_filled: A pulse once the array has written all of the next slot.
        slot_freed: A pulse in the cycle after a slot's last beat has started.
        results: The array's `slot_port`.
        o: The layer's output.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        super().__init__(
            {
                "slot_filled": In(1),
                "slot_freed": Out(1),
                "results": Out(slot_port(fold)),
                "o": Out(beats(fold.work.output_range, fold.output_lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fold = self.fold
        m.submodules.queue = queue = Queue(self.o.signature, fold.queue_depth, fold.memories)
        wiring.connect(m, queue.o, wiring.flipped(self.o))

        starts_beat = Signal()
        in_pixel = Counter(m, fold.beats_per_pixel, starts_beat, "beat")
        in_slot = Counter(m, fold.beats_per_slot, starts_beat, "part", restart=in_pixel.last)
        lane = Counter(m, fold.pixel_lanes, in_pixel.wraps, "lane")
        leaves_slot = in_slot.last | in_pixel.last

        filled = Credits(m, most=fold.slots, start=0, name="filled_slots")
        needs_slot = Signal(init=1)  # This is high if the next beat is the first to read its slot.
        at_first_lane = Signal(init=1)
        m.d.comb += [
            filled.give.eq(self.slot_filled),
            starts_beat.eq(queue.room.available & (filled.available | ~needs_slot)),
            filled.take.eq(starts_beat & needs_slot),
            queue.room.take.eq(starts_beat),
        ]
        with m.If(in_pixel.wraps):
            m.d.sync += at_first_lane.eq(lane.last)
        with m.If(starts_beat):
            m.d.sync += needs_slot.eq(Mux(in_pixel.last, lane.last, leaves_slot & at_first_lane))
        m.d.sync += self.slot_freed.eq(starts_beat & leaves_slot & lane.last)

        self._address_slots(m, starts_beat & leaves_slot, in_pixel, lane)
        sums, sums_latency = self._choose_sums(m, in_slot, lane)
        values, latency = self._requantise(m, sums, sums_latency, in_pixel)
        m.d.comb += [queue.write.eq(delay_control(m, starts_beat, latency)), queue.payload.eq(values)]
        return m

    def _address_slots(self, m: Module, moves_on: Value, in_pixel: Counter, lane: Counter) -> None:
        """Slots are used in a ring. After each pixel but a block's last, reading goes back to the block's first."""
        slot = Signal(index_shape(self.fold.slots))
        block_start = Signal(index_shape(self.fold.slots))
        following = Mux(slot == self.fold.slots - 1, 0, slot + 1)
        with m.If(moves_on):
            m.d.sync += slot.eq(Mux(in_pixel.last & ~lane.last, block_start, following))
        with m.If(lane.wraps):
            m.d.sync += block_start.eq(following)
        m.d.comb += self.results.slot.eq(delay(m, slot))

    def _choose_sums(self, m: Module, in_slot: Counter, lane: Counter) -> tuple[Value, int]:
        """One beat's sums out of the whole slot's, and the cycles from the start of the beat until they appear."""
        fold = self.fold
        beat_bits = fold.output_lanes * fold.work.accumulator.bits
        latency = 1 + fold.slot_latency
        beat_number = delay(m, in_slot.value, latency)
        by_lane = []
        for sums in self.results.sums:
            slot_beats = [sums.as_value().word_select(index, beat_bits) for index in range(fold.beats_per_slot)]
            by_lane.append(select(m, slot_beats, beat_number))
        latency += select_latency(fold.beats_per_slot)
        return select(m, by_lane, delay(m, lane.value, latency)), latency + select_latency(fold.pixel_lanes)

    def _requantise(self, m: Module, sums: Value, sums_latency: int, in_pixel: Counter) -> tuple[Value, int]:
        """One beat's activations, and the cycles from the start of the beat until they appear."""
        fold = self.fold
        rescale = requantiser_numbers(fold)
        contents = requantiser_rom(fold)
        # Whichever of the sums and their numbers would come first is held back.
        rom_latency = fold.memories.rom_latency(*contents.shape)
        # At a fast clock, no memory's word can go into a multiplier in the cycle that it leaves the memory.
        settling = 1 if fold.memories.registered else 0
        latency = max(sums_latency, rom_latency) + settling
        address = delay(m, in_pixel.value, latency - settling - rom_latency)
        word = delay(m, build_rom(m, fold.memories, contents, address), settling)
        numbers = data.ArrayLayout(record_layout(rescale.fields), fold.output_lanes)(word)
        accumulators = lanes_of(fold.work.accumulator, fold.output_lanes)(delay(m, sums, latency - sums_latency))
        scaled = [rescaled(m, rescale, accumulators[lane], numbers[lane]) for lane in range(fold.output_lanes)]
        results = [clipped(m, term, fold.work.output_range) for term in scaled]
        return Cat(result.value for result in results), latency + results[0].latency
