"""A layer on a MAC array, as one pipeline stage."""

from typing import Any

from amaranth.hdl import Module
from amaranth.lib.wiring import In, Out

from ..plan.folding import Fold
from ..plan.weight_words import read_weights, weight_rom
from .drain import Drain
from .line_buffer import LineBuffer
from .loaded import LOAD
from .logic import Block, Credits, beats, delay, delay_control
from .mac_array import MacArray
from .sequencer import READ_LATENCY, Sequencer
from .streams import Regroup, Regrouping, Skid, chain


class MacStage(Block):
    """Line buffer, sequencer, MAC array and drain. It takes `fold.cycles` for an image."""

    def __init__(self, fold: Fold, lanes_in: int) -> None:
        self.fold, self.lanes_in = fold, lanes_in
        streams = {"i": In(beats(fold.work.inputs, lanes_in)), "o": Out(beats(fold.work.outputs, fold.lanes))}
        super().__init__(streams | {"load": In(LOAD)})

    def elaborate(self, platform: Any) -> Module:
        m, fold = Module(), self.fold
        m.submodules.sequencer = sequencer = Sequencer(fold)
        m.submodules.lines = lines = LineBuffer(fold)
        m.submodules.array = array = MacArray(fold, sequencer.step.shape())
        m.submodules.drain = drain = Drain(fold, array.sums.shape())
        regrouping = Regrouping(fold.work.source.channels, self.lanes_in, fold.word_lanes)
        skid = {"skid": Skid(beats(fold.work.inputs, self.lanes_in))} if fold.memories.registered else {}
        chain(m, self.i, skid | {"regroup": Regroup(fold.work.inputs, regrouping)}, lines.i)
        chain(m, drain.o, {}, self.o)

        # Whichever of the two memories is quicker is addressed later, so that their words meet.
        rom_latency = fold.loaded_rom.latency if fold.loaded_rom else fold.memories.rom_latency(*fold.weight_rom_shape)
        latency = max(rom_latency, READ_LATENCY + fold.line_latency)
        lag = latency - READ_LATENCY - fold.line_latency
        weight_address = delay(m, sequencer.weight_address, latency - rom_latency)
        if fold.loaded_rom:
            assert fold.memories.family.spram
            weights = fold.loaded_rom.build(
                m, fold.memories.family.spram, weight_address, self.load, fold.first_spram or 0
            )
        else:
            weights = fold.memories.build_rom(m, weight_rom(fold), weight_address)
        step = delay_control(m, sequencer.step, latency)
        free_slots = Credits(m, most=fold.slots, start=fold.slots, name="free_slots")
        m.d.comb += [
            sequencer.row_ready.eq(lines.row_ready),
            lines.takes_row.eq(sequencer.takes_row),
            lines.row_done.eq(step.ends_row),
            lines.address.eq(delay(m, sequencer.address, lag)),
            lines.outside.eq(delay(m, sequencer.outside, lag)),
            lines.word.eq(delay(m, sequencer.word, lag)),
            array.step.eq(step),
            array.activations.eq(lines.words),
            array.weights.eq(read_weights(fold, weights)),
            sequencer.slot_ready.eq(free_slots.available),
            free_slots.take.eq(sequencer.takes_slot),
            free_slots.give.eq(drain.slot_freed),
            drain.slot_filled.eq(delay_control(m, step.ends_slot, fold.array_latency - 1)),
            drain.sums.eq(array.sums),
            array.read_slot.eq(drain.read_slot),
        ]
        return m
