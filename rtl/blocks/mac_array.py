"""A systolic array of multiply-accumulate cells."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...targets.cells import Write
from ..plan.folding import CELL_OUTPUTS, Fold
from .logic import Block, Counter, delay, index_shape, shape_of, wire
from .sums import Term, add_up


class MacArray(Block):
    """Weights move on one pixel lane each cycle, activations one cell of output lanes, and the sums stay put.

    Pixel lane `n` takes its activations `n` cycles after the weights and the step. A finished sum goes into the
    current slot; `sums` holds the slot at `read_slot`, `fold.slot_latency` cycles later.
    """

    def __init__(self, fold: Fold, step: Any) -> None:
        self.fold, work = fold, fold.work

        def table(rows: int, columns: int, values: Any) -> data.ArrayLayout:
            return data.ArrayLayout(data.ArrayLayout(shape_of(values), columns), rows)

        super().__init__(
            {
                "step": In(step),
                "weights": In(table(fold.outputs, fold.inputs, work.weights)),
                "activations": In(table(fold.pixels, fold.word_lanes, work.inputs)),
                "read_slot": In(index_shape(fold.slots)),
                "sums": Out(table(fold.pixels, fold.outputs * fold.passes_per_slot, work.accumulator)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold = Module(), self.fold
        # A reset sends the end of a pass down the array, which clears the sums: nothing in it needs a reset of its own.
        clears, first = Signal(init=1), Signal(self.step.shape())
        m.d.sync += clears.eq(0)
        m.d.comb += [first.eq(self.step), first.ends_pass.eq(self.step.ends_pass | clears)]
        steps, slots = [first], [Counter(m, fold.slots, self.step.ends_slot, "slot").value]
        for _ in range(fold.array_latency - 1):
            steps.append(delay(m, steps[-1]))
            slots.append(delay(m, slots[-1]))

        cells = [unit.products[0][0] // CELL_OUTPUTS for unit in fold.units]
        codes = [
            delay(m, unit.multiplier.encode_weights(m, [self.weights[p][s] for p, s in unit.products]), cell)
            for unit, cell in zip(fold.units, cells, strict=True)
        ]
        for pixel in range(fold.pixels):
            codes = [delay(m, code) for code in codes]
            activations = [[fold.work.logic.encode_activation(m, value) for value in self.activations[pixel]]]
            for _ in range(max(cells) + 1):
                activations.append([delay(m, value) for value in activations[-1]])
            terms: dict[int, list[Term]] = defaultdict(list)
            for unit, cell, code in zip(fold.units, cells, codes, strict=True):
                operands = [activations[cell + 1][p if fold.work.depthwise else s] for p, s in unit.products]
                for (output, _), product in zip(unit.products, unit.multiplier.terms(m, operands, code), strict=True):
                    terms[output] += product
            for output, term in self._offset_terms(m, activations[1]).items():
                terms[output].append(term)
            for output in range(fold.outputs):
                total = add_up(m, terms[output])
                time = 1 + pixel + output // CELL_OUTPUTS + total.time
                finished = self._accumulate(m, total.value, steps[time])
                if fold.work.pool:
                    time, finished = time + 1, self._keep_largest(m, delay(m, finished), steps[time + 1])
                self._store(m, finished, steps[time], slots[time], pixel, output)
        return m

    def _offset_terms(self, m: Module, activations: list[Value]) -> dict[int, Term]:
        """What the offset multipliers leave out: the same multiple of the activations' sum for every output lane."""
        logic, terms = self.fold.work.offset_logic, {}
        if logic and self.fold.offset_outputs:
            total = add_up(m, [Term(value, logic.activations) for value in activations])
            total = add_up(m, [replace(total, shift=2 * place) for place in range(len(logic.digits) - 1)])
            for output in self.fold.offset_outputs:
                cell = output // CELL_OUTPUTS
                while total.time < cell:
                    total = replace(total, value=delay(m, total.value), time=total.time + 1)
                terms[output] = replace(total, time=total.time - cell)
        return terms

    def _accumulate(self, m: Module, addend: Value, step: Any) -> Value:
        work = self.fold.work
        start = work.inputs.low if work.takes_maximum else 0
        accumulator = Signal(shape_of(work.accumulator), reset_less=True)
        total = wire(
            m, _larger(accumulator, addend) if work.takes_maximum else accumulator + addend, accumulator.shape()
        )
        with m.If(step.ends_pass):
            m.d.sync += accumulator.eq(start)
        with m.Elif(step.valid):
            m.d.sync += accumulator.eq(total)
        return total

    def _keep_largest(self, m: Module, total: Value, step: Any) -> Value:
        best = Signal(total.shape(), reset_less=True)
        largest = wire(m, _larger(best, total))
        with m.If(step.ends_pass):
            m.d.sync += best.eq(Mux(step.again, largest, self.fold.work.accumulator.low))
        return largest

    def _store(self, m: Module, total: Value, step: Any, slot: Value, pixel: int, output: int) -> None:
        fold, memories = self.fold, self.fold.memories
        ends = step.ends_pass & ~step.again if fold.work.pool else step.ends_pass
        for bank in range(fold.passes_per_slot):
            writes = ends & (step.bank == bank) if fold.passes_per_slot > 1 else ends
            if fold.slots == 1:
                stored = Signal(total.shape(), reset_less=True, name="result")
                with m.If(writes):
                    m.d.sync += stored.eq(total)
            else:
                stored = memories.build_buffer(m, fold.slots, Write(writes, slot, total), self.read_slot)
            m.d.comb += self.sums[pixel][bank * fold.outputs + output].eq(stored)


def _larger(one: Value, other: Value) -> Value:
    return Mux(other > one, other, one)
