"""A systolic array of multiply-accumulate cells."""

from collections import defaultdict
from typing import Any

from amaranth.hdl import Module, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from .folding import CELL_OUTPUTS, Fold
from .logic import Block, Counter, delay, index_shape, shape_of, wire
from .sums import Term, add_up


class MacArray(Block):
    """Weights move on one pixel lane each cycle, activations one cell of output lanes, and the sums stay put.

    Pixel lane `n` takes its activations `n` cycles after the weights and the step. A finished sum goes into the
    current slot; `sums` holds the slot at `read_slot` a cycle later.
    """

    def __init__(self, fold: Fold, step: Any) -> None:
        self.fold, work = fold, fold.work

        def table(rows: int, columns: int, values: Any) -> data.ArrayLayout:
            return data.ArrayLayout(data.ArrayLayout(shape_of(values), columns), rows)

        super().__init__(
            {
                "step": In(step),
                "weights": In(table(fold.outputs, fold.inputs, work.weights)),
                "activations": In(table(fold.pixels, fold.inputs, work.inputs)),
                "read_slot": In(index_shape(fold.slots)),
                "sums": Out(table(fold.pixels, fold.outputs * fold.passes_per_slot, work.accumulator)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m, fold = Module(), self.fold
        steps, slots = [self.step], [Counter(m, fold.slots, self.step.ends_slot, "slot").value]
        for _ in range(fold.array_latency - 1):
            steps.append(delay(m, steps[-1], reset=True))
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
                operands = [activations[cell + 1][source] for _, source in unit.products]
                for (output, _), product in zip(unit.products, unit.multiplier.terms(m, operands, code), strict=True):
                    terms[output] += product
            for output in range(fold.outputs):
                total = add_up(m, terms[output])
                time = 1 + pixel + output // CELL_OUTPUTS + total.time
                self._accumulate(m, total.value, steps[time], slots[time], pixel, output)
        return m

    def _accumulate(self, m: Module, addend: Value, step: Any, slot: Value, pixel: int, output: int) -> None:
        fold, shape = self.fold, shape_of(self.fold.work.accumulator)
        accumulator = Signal(shape)
        total = wire(m, accumulator + addend, shape)
        with m.If(step.ends_pass):
            m.d.sync += accumulator.eq(0)
        with m.Elif(step.valid):
            m.d.sync += accumulator.eq(total)
        for bank in range(fold.passes_per_slot):
            result = self.sums[pixel][bank * fold.outputs + output]
            writes = step.ends_pass & (step.bank == bank) if fold.passes_per_slot > 1 else step.ends_pass
            if fold.slots == 1:
                register = Signal(shape, reset_less=True, name="result")
                with m.If(writes):
                    m.d.sync += register.eq(total)
                m.d.comb += result.eq(register)
            else:
                write, read = fold.memories.build_ram(m, fold.slots, len(total))
                m.d.comb += [write.en.eq(writes), write.addr.eq(slot), write.data.eq(total)]
                m.d.comb += [read.addr.eq(self.read_slot), result.eq(read.data)]
