"""Where a stream splits, and where an add brings two together again."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..plan.stages import ArrayStage
from .logic import Component, Counter, beats, fires
from .streams import Queue, SkidBuffer, WidthConverter, chain


class Fork(Component):
    """Offers each beat of `i` on every stream of the array `o` a cycle later, and takes the next once all have it."""

    def __init__(self, signature: stream.Signature, count: int) -> None:
        super().__init__({"i": In(signature), "o": Out(signature).array(count)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(Cat(output.ready | ~output.valid for output in self.o).all())
        held = Signal(self.i.payload.shape(), reset_less=True)
        with m.If(self.i.ready):
            m.d.sync += held.eq(self.i.payload)
        for output in self.o:
            m.d.comb += output.payload.eq(held)
            m.d.sync += output.valid.eq(fires(self.i) | (output.valid & ~output.ready))
        return m


class Join(Component):
    """Interleaves the two inputs of an add, so that its array sees one map whose columns alternate between them.

    Ports:
        i0, i1: The add's inputs. Whichever is ahead waits in a FIFO.
        o: A pixel of each input in turn, in words of the add's line buffer.
    """

    def __init__(self, stage: ArrayStage) -> None:
        self.fold = stage.fold
        self.branches = stage.branches
        i0, i1 = (In(beats(branch.values, branch.conversion.lanes_in)) for branch in stage.branches)
        super().__init__({"i0": i0, "i1": i1, "o": Out(beats(self.fold.work.input_range, self.fold.word_lanes))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word = Counter(m, self.fold.words_per_pixel, fires(self.o), "word")
        turn = Counter(m, len(self.branches), word.wraps, "turn")
        for index, source in enumerate((self.i0, self.i1)):
            waiting = self._buffered(m, index, wiring.flipped(source))
            with m.If(turn.value == index):
                m.d.comb += [self.o.valid.eq(waiting.valid), waiting.ready.eq(self.o.ready)]
                # Each value is extended by itself, since the other input may have a wider range.
                m.d.comb += [wide.eq(value) for wide, value in zip(self.o.payload, waiting.payload, strict=True)]
        return m

    def _buffered(self, m: Module, index: int, source: Any) -> Any:
        """Words are made ahead of the FIFO. Behind it, one input would stand still while the other makes its own."""
        branch = self.branches[index]
        words = beats(branch.values, self.fold.word_lanes)
        m.submodules[f"converter{index}"] = converter = WidthConverter(branch.values, branch.conversion)
        m.submodules[f"queue{index}"] = queue = Queue(words, branch.fifo_depth, self.fold.memories)
        wiring.connect(m, source, converter.i)
        m.d.comb += [
            converter.o.ready.eq(queue.room.available),
            queue.room.take.eq(fires(converter.o)),
            queue.write.eq(fires(converter.o)),
            queue.payload.eq(converter.o.payload),
        ]
        waiting = words.create(path=(f"waiting{index}",))
        skid = {f"skid{index}": SkidBuffer(words)} if self.fold.memories.registered else {}
        chain(m, queue.o, skid, wiring.flipped(waiting))
        return waiting
