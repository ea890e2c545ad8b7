"""Orders widths from the most accurate to the smallest on a chip, so that few must be put to the planner."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.costs import layer_mults, weight_count
from ..core.network import Integers, Interval
from ..targets.boards import Board
from ..targets.cells import Pairing
from .harm import Harm
from .rounding import Floats
from .widths import MAX_BITS, Widths

_ADDER_BITS = 4  # What an adder costs beyond its operand's bits: the bits that a sum grows by, and its carry's ends.
MEMORY_WEIGHTS = (0.05, 0.5, 0.95)
"""How much memory counts beside logic. Only the planner knows which of them runs out, so each is tried."""
_FIRST_PROBES = 12
_MOST_ROUNDS = 6
_MOST_WIDENINGS = 12
_NOTABLE_GAIN = 0.02  # of the harm; no smaller gain is worth a question to the planner


def product_luts(weights: Integers | int, operands: Integers | int) -> Floats:
    """About the LUTs of a multiplier with these bits. Each pair of a weight's bits has a selector and an adder."""
    return 2 * np.ceil(np.asarray(weights) / 2) * np.add(operands, _ADDER_BITS, dtype=np.float64)


@dataclass(frozen=True)
class Narrowing:
    """A rough model of the chip. It only ranks widths: whether they fit is always the planner's answer."""

    harm: Harm
    board: Board
    cycles: float
    """About the cycles for one sample, which decide what share of the products the DSPs can take."""
    memory_weight: float

    def path(self, most_harm: float = math.inf) -> list[Integers]:
        """From 8 bits on, each step narrows the gene that does the least harm for what it saves."""
        path = [self._widest]
        while True:
            genes = path[-1]
            moves = _changed(genes, self.harm.lowest, genes)
            saved = self.cost(genes) - self.cost(moves)
            harm = self.harm.of(moves)
            is_open = (saved > 0) & (harm <= most_harm)
            if not is_open.any():
                return path
            path.append(moves[is_open][np.argmin((harm[is_open] - self.harm.of(genes)) / saved[is_open])])

    def cost(self, genes: Integers) -> Floats:
        """This is 1 at 8 bits. The last axis runs over the genes."""
        logic = self._logic(genes) / self._logic(self._widest)
        memory = self._memory(genes) / self._memory(self._widest)
        return (1 - self.memory_weight) * logic + self.memory_weight * memory

    @cached_property
    def _widest(self) -> Integers:
        return np.full_like(self.harm.lowest, MAX_BITS)

    def _logic(self, genes: Integers) -> Floats:
        """The multipliers' LUTs, up to a factor. As in the planner, the DSPs go where they save most."""
        weights, operands = self.harm.layer_bits(genes)
        in_logic = product_luts(weights, operands)
        # A DSP's product needs only an adder.
        on_dsp = np.minimum(in_logic, operands + weights + _ADDER_BITS)
        products_per_dsp = self._products_per_dsp[weights]
        saved_per_dsp = products_per_dsp * (in_logic - on_dsp)
        order = np.argsort(-saved_per_dsp, axis=-1)
        wanted = np.take_along_axis(self._multipliers / products_per_dsp, order, axis=-1)
        given = np.diff(wanted.cumsum(axis=-1).clip(max=self.board.capacity.dsps), axis=-1, prepend=0)
        saved = given * np.take_along_axis(saved_per_dsp, order, axis=-1)
        return in_logic @ self._multipliers - saved.sum(axis=-1)

    def _memory(self, genes: Integers) -> Floats:
        """The bits of the weights and of the line buffers."""
        weights, operands = self.harm.layer_bits(genes)
        weight_counts, buffered_values = self._stored
        return weights @ weight_counts + operands @ buffered_values

    @cached_property
    def _multipliers(self) -> Floats:
        graph = self.harm.graph
        return np.array([layer_mults(graph, layer) for layer in graph.weighted()]) / self.cycles

    @cached_property
    def _stored(self) -> tuple[Floats, Floats]:
        graph = self.harm.graph
        counts = [weight_count(graph, layer) for layer in graph.weighted()]
        rows = [(graph.window(layer).size[0] + 1, graph.source_shape(layer)) for layer in graph.weighted()]
        return np.array(counts, float), np.array([count * shape.width * shape.channels for count, shape in rows], float)

    @cached_property
    def _products_per_dsp(self) -> Integers:
        """Indexed by the weights' bits."""
        activations = Interval.of_width(MAX_BITS, signed=False)
        weights = (Interval.of_weights(max(1, bits)) for bits in range(MAX_BITS + 1))
        return np.array([1 + (self.board.family.dsp.pairing(activations, each) != Pairing.NONE) for each in weights])


def least_harmful(narrowings: list[Narrowing], is_placed: Callable[[Widths], bool]) -> Iterator[Integers]:
    """The least harmful genes that are placed, if any are. Ever narrower ones follow, in case those fail after all."""
    harm = narrowings[0].harm

    def places(genes: Integers) -> bool:
        return is_placed(harm.widths(genes))

    found: list[Integers] = []
    for narrowing in narrowings:
        # A path may have ended in a far larger step than was needed. One that must do less harm takes smaller ones.
        for _ in range(_MOST_ROUNDS):
            path = narrowing.path((1 - _NOTABLE_GAIN) * float(harm.of(found[-1])) if found else math.inf)
            # The planner can fail on widths that are narrower than some that it places, so a first look goes further.
            probes = range(len(path) - 1, 0, -math.ceil(len(path) / _FIRST_PROBES))[: 1 if found else None]
            placed = next((index for index in probes if places(path[index])), None)
            if placed is None:
                break
            index = bisect_left(path, True, hi=placed, key=places)
            if not found:
                found += reversed(path[index + 1 :])
            found += [path[index], *_widened(narrowing, path[index], places)]
    yield from filter(places, reversed(found))


def _widened(narrowing: Narrowing, genes: Integers, places: Callable[[Integers], bool]) -> Iterator[Integers]:
    """Spends the room that is left, since an array's size moves in steps that the rough model does not know."""
    harm = narrowing.harm
    refused = np.full_like(genes, MAX_BITS + 1)
    for _ in range(_MOST_WIDENINGS):
        moves = _changed(genes, genes + 1, refused)
        gained = harm.of(genes) - harm.of(moves)
        is_notable = gained > _NOTABLE_GAIN * harm.of(genes)
        if not is_notable.any():
            return
        added = (narrowing.cost(moves) - narrowing.cost(genes)).clip(min=np.finfo(float).eps)
        move = moves[np.argmax(is_notable * gained / added)]
        if places(move):
            genes = move
            yield genes
        else:
            refused = np.where(move != genes, move, refused)


def _changed(genes: Integers, starts: Integers, stops: Integers) -> Integers:
    """A row for each way to give one gene other bits, from its start up to but without its stop."""
    places = np.arange(len(genes))
    rows = [np.where(places == gene, bits, genes) for gene in places for bits in range(starts[gene], stops[gene])]
    return np.array(rows, np.int64).reshape(-1, len(genes))
