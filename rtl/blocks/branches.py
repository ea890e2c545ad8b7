"""Where a stream splits, and where an add brings two together again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...core.graph import Graph
from ...core.layers import Add, Layer
from ...core.network import Interval
from ..plan.folding import Fold
from .logic import Block, Counter, beats, fires
from .streams import Queue, Regroup, Regrouping, Skid, chain


class Fork(Block):
    """Each beat leaves through every output, whenever that one is ready."""

    def __init__(self, signature: stream.Signature, count: int) -> None:
        super().__init__({"i": In(signature), "o": Out(signature).array(count)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        held, owed = Signal(self.i.payload.shape(), reset_less=True), [Signal(name="owed") for _ in self.o]
        m.d.comb += self.i.ready.eq(Cat(output.ready | ~flag for output, flag in zip(self.o, owed, strict=True)).all())
        with m.If(self.i.ready):
            m.d.sync += held.eq(self.i.payload)
        for output, flag in zip(self.o, owed, strict=True):
            m.d.comb += [output.valid.eq(flag), output.payload.eq(held)]
            m.d.sync += flag.eq(fires(self.i) | (flag & ~output.ready))
        return m


@dataclass(frozen=True)
class Branch:
    """One input of an add."""

    values: Interval
    regrouping: Regrouping
    depth: int
    """Of the FIFO in which its words wait for the other input's."""


class Join(Block):
    """Gives a pixel of each input in turn."""

    def __init__(self, fold: Fold, branches: list[Branch]) -> None:
        self.fold, self.branches = fold, branches
        inputs = {f"i{n}": In(beats(branch.values, branch.regrouping.lanes_in)) for n, branch in enumerate(branches)}
        super().__init__(inputs | {"o": Out(beats(fold.work.inputs, fold.word_lanes))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        turn = Counter(m, 2, Counter(m, self.fold.words_per_pixel, fires(self.o), "word").wraps, "turn")
        for index, (branch, source) in enumerate(zip(self.branches, (self.i0, self.i1), strict=True)):
            # Words are made ahead of the FIFO: behind it, one input would stand still while the other makes its own.
            words = beats(branch.values, self.fold.word_lanes)
            regroup, queue = Regroup(branch.values, branch.regrouping), Queue(words, branch.depth, self.fold.memories)
            m.submodules[f"queue{index}"], waiting = queue, words.create(path=(f"waiting{index}",))
            arriving = words.create(path=(f"arriving{index}",))
            chain(m, source, {f"regroup{index}": regroup}, arriving)
            m.d.comb += [arriving.ready.eq(queue.has_room), queue.payload.eq(arriving.payload)]
            m.d.comb += [queue.reserve.eq(fires(arriving)), queue.write.eq(fires(arriving))]
            chain(m, queue.o, {f"skid{index}": Skid(words)} if self.fold.memories.registered else {}, waiting)
            with m.If(turn.value == index):
                m.d.comb += [self.o.valid.eq(waiting.valid), waiting.ready.eq(self.o.ready)]
                m.d.comb += [wide.eq(value) for wide, value in zip(self.o.payload, waiting.payload, strict=True)]
        return m


def fifo_depths(graph: Graph, add: Add, folds: Mapping[str, Fold], cycles: int) -> list[int]:
    """For each input, the words that can arrive before the other input catches up. Fewer could deadlock."""

    def delay(layer: Layer) -> float:
        """In images."""
        if fold := folds.get(layer.name):
            rows = fold.work.result.height
            ahead = (fold.work.rows_read[1] + 1) / fold.work.map.height - np.arange(rows) / rows
            return float(ahead.max()) + 1 / rows + (2 * fold.latency + fold.block_cycles) / cycles
        return 2 * graph.window(layer).size[0] / graph.source_shape(layer).height

    words, pixels = folds[add.name].words_per_pixel, graph.shapes[add.name].pixels
    return [math.ceil((lag * pixels + 1) * words) + 8 for lag in reversed(graph.lags(add, delay))]
