"""A systolic array of multiply-accumulate cells."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from amaranth.hdl import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...targets.cells import Write
from ..plan.folding import PES_PER_CELL, AssignedMultiplier, Fold
from ..plan.multipliers import Multiplier
from .logic import Component, Counter, delay, exceeds, index_shape, lanes_of, larger, shape_of, wire
from .memories import build_buffer
from .multipliers import Operands, Radix4Circuit, circuit_of
from .sequencer import step_layout
from .sums import Term, add_up

ROW_NAME = "dot_product"
"""The name of each row of multipliers begins with this."""


def slot_port(fold: Fold) -> wiring.Signature:
    """How the drain reads the array's finished sums.

    Members:
        slot: The slot to read.
        sums: Its sums, `fold.slot_latency` cycles later: by pixel lane, then by output channel.
    """
    channels = lanes_of(fold.work.accumulator, fold.pe * fold.passes_per_slot)
    return wiring.Signature(
        {"slot": Out(index_shape(fold.slots)), "sums": In(data.ArrayLayout(channels, fold.pixel_lanes))}
    )


class MacArray(Component):
    """Each cycle, weights move on by one pixel lane and activations by one cell of PEs. The sums stay in their PEs.

    A finished sum goes into the current slot, at most `fold.array_latency` cycles after the step that ended its pass.

    Ports:
        step: The sequencer's step, as `step_layout`.
        weights: That step's stored weights in the same cycle: by PE, then by SIMD lane.
        activations: A word for each pixel lane. Lane `n` takes its word `n` cycles after `step`.
        results: A `slot_port`.
    """

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        work = fold.work
        super().__init__(
            {
                "step": In(step_layout(fold)),
                "weights": In(data.ArrayLayout(lanes_of(work.logic.stored_range, fold.simd), fold.pe)),
                "activations": In(data.ArrayLayout(lanes_of(work.input_range, fold.word_lanes), fold.pixel_lanes)),
                "results": In(slot_port(fold)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fold = self.fold
        steps, slots = self._delay_lines(m)
        # Each multiplier's weights are encoded once, and wait until the activations will have reached its cell.
        codes = [delay(m, self._encode_weights(m, each), _cell_of(each)) for each in fold.assigned_multipliers]
        for lane in range(fold.pixel_lanes):
            codes = [delay(m, code) for code in codes]
            terms = self._multiply(m, lane, codes)
            for pe in range(fold.pe):
                products = add_up(m, terms[pe])
                age = 1 + lane + pe // PES_PER_CELL + products.latency  # The cycles since the step came in.
                total = self._accumulate(m, products.value, steps[age])
                if fold.work.pool:
                    total = self._keep_largest(m, delay(m, total), steps[age + 1])
                    age += 2
                self._store(m, total, steps[age], slots[age], lane, pe)
        return m

    def _delay_lines(self, m: Module) -> tuple[list[Any], list[Value]]:
        """The step and the slot that it writes to, as they were 0, 1, 2 and more cycles ago."""
        # A reset sends the end of a pass down the array, which clears the sums. So they need no reset of their own.
        in_reset = Signal(init=1)
        m.d.sync += in_reset.eq(0)
        step: Any = Signal(self.step.shape(), name="clearing_step")
        m.d.comb += [step.eq(self.step), step.ends_pass.eq(self.step.ends_pass | in_reset)]
        steps = [step]
        slots = [Counter(m, self.fold.slots, self.step.ends_slot, "slot").value]
        for _ in range(self.fold.array_latency - 1):
            steps.append(delay(m, steps[-1]))
            slots.append(delay(m, slots[-1]))
        return steps, slots

    def _encode_weights(self, m: Module, assigned: AssignedMultiplier) -> Any:
        weights = [self.weights[pe][simd] for pe, simd in assigned.products]
        return circuit_of(assigned.multiplier).encode_weights(m, weights)

    def _multiply(self, m: Module, lane: int, codes: list[Any]) -> dict[int, list[Term]]:
        """For each PE of one pixel lane, the terms of its products. Their latency counts from the PE's own cell."""
        fold = self.fold
        word = [circuit_of(fold.work.logic).encode_activation(m, value) for value in self.activations[lane]]
        word_at_cell = []
        for _ in range(0, fold.pe, PES_PER_CELL):
            word = [delay(m, value) for value in word]
            word_at_cell.append(word)

        # Multipliers of one kind that serve the same PEs make a row.
        rows: dict[tuple[Multiplier, tuple[int, ...]], list[Operands]] = defaultdict(list)
        for assigned, code in zip(fold.assigned_multipliers, codes, strict=True):
            word = word_at_cell[_cell_of(assigned)]
            activations = [word[product.pe if fold.work.depthwise else product.simd] for product in assigned.products]
            pes = tuple(product.pe for product in assigned.products)
            rows[assigned.multiplier, pes].append(Operands(activations, code))

        terms: dict[int, list[Term]] = defaultdict(list)
        for (multiplier, pes), row in rows.items():
            name = f"{ROW_NAME}_lane{lane}_{type(multiplier).__name__.lower()}_pe{'_'.join(map(str, pes))}"
            for pe, term in zip(pes, self._dot_products(m, name, multiplier, row), strict=True):
                terms[pe].append(term)
        for pe, term in self._offset_terms(m, word_at_cell[0]).items():
            terms[pe].append(term)
        return terms

    def _dot_products(self, m: Module, name: str, multiplier: Multiplier, row: list[Operands]) -> list[Term]:
        """A row is a module of its own, with the same names in each, so that synthesis makes like rows only once."""
        if not self.fold.work.mults:
            return circuit_of(multiplier).dot_products(m, row)
        m.submodules[name] = module = Module()
        ports = [
            Operands(
                [wire(m, value, name=f"activation{index}") for value in activations],
                wire(m, code, name=f"weights{index}"),
            )
            for index, (activations, code) in enumerate(row)
        ]
        return circuit_of(multiplier).dot_products(module, ports)

    def _offset_terms(self, m: Module, activations: list[Value]) -> dict[int, Term]:
        """What the offset multipliers leave out, which is the same in each PE."""
        logic = self.fold.work.offset_logic
        if not logic or not self.fold.offset_pes:
            return {}
        total = Radix4Circuit(logic).offset_term(m, activations)
        terms = {}
        for pe in self.fold.offset_pes:
            cell = pe // PES_PER_CELL
            while total.latency < cell:
                total = total.delayed(m)
            terms[pe] = replace(total, latency=total.latency - cell)
        return terms

    def _accumulate(self, m: Module, addend: Value, step: Any) -> Value:
        """The sum with this step's addend, in the same cycle. It is the pass's result when `step.ends_pass`."""
        work = self.fold.work
        accumulator = Signal(shape_of(work.accumulator), reset_less=True)
        combined = larger(accumulator, addend) if work.takes_maximum else accumulator + addend
        total = wire(m, combined, accumulator.shape())
        with m.If(step.ends_pass):
            m.d.sync += accumulator.eq(work.input_range.low if work.takes_maximum else 0)
        with m.Elif(step.valid):
            m.d.sync += accumulator.eq(total)
        return total

    def _keep_largest(self, m: Module, total: Value, step: Any) -> Value:
        """The fused pool, a cycle later. Requantising keeps order, so the largest sum gives the largest activation."""
        best = Signal(total.shape(), reset_less=True)
        starts_window = Signal(reset_less=True)
        with m.If(step.ends_pass):
            m.d.sync += starts_window.eq(~step.replays)
            with m.If(starts_window | exceeds(total, best)):
                m.d.sync += best.eq(total)
        return best

    def _store(self, m: Module, total: Value, step: Any, slot: Value, lane: int, pe: int) -> None:
        fold = self.fold
        finished = step.ends_pass & ~step.replays if fold.work.pool else step.ends_pass
        for bank in range(fold.passes_per_slot):
            writes = finished & (step.bank == bank) if fold.passes_per_slot > 1 else finished
            if fold.slots == 1:
                stored = Signal(total.shape(), reset_less=True, name="result")
                with m.If(writes):
                    m.d.sync += stored.eq(total)
            else:
                stored = build_buffer(m, fold.memories, fold.slots, Write(writes, slot, total), self.results.slot)
            m.d.comb += self.results.sums[lane][bank * fold.pe + pe].eq(stored)


def _cell_of(assigned: AssignedMultiplier) -> int:
    return assigned.products[0].pe // PES_PER_CELL
