"""Chooses every stage's fold, so that all take about equally long and the chip holds them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any, Literal

import numpy as np

from ...core.errors import BadInput, DoesNotFit
from ...core.graph import Graph
from ...core.layers import AveragePool, Lookup, Weighted
from ...core.network import Interval, Network, Parameters
from ...targets.boards import Board
from ...targets.resources import RESOURCE_NAMES, Resources
from ..blocks.loaded import SPRAM_DEPTH, SPRAM_WIDTH
from ..blocks.storage import Memories
from .core_plan import Plan, input_lanes
from .estimates import dsp_product_luts, logic_product_luts, per_fold, rough_resources
from .folding import Fold
from .workload import Workload, array_layers

Rate = float | Literal["max"] | None
"""Images a second. None is `DEFAULT_RATE`, or what a third of the chip gives if that is less."""

DEFAULT_RATE = 10_000
_QUICK_LUTS = 6_000  # any design this small builds in minutes, whatever share of the chip it is
_LUTS_PER_BLOCK = (60, 200, 700, 2500, 10**9)  # tried in turn until the block RAM suffices
_LUTS_PER_MULTIPLIER = 120  # weighs against idle multipliers, even where DSPs are spare
_SLOWDOWNS = (1.02, 1.05, 1.1)
_LARGE_DESIGN = 300  # multipliers, from which pools are fused and long wires get registers of their own
_WEIGHT_SHARE = 0.55
_MOST_SHAPES = 16
_LINK_LUTS = 850


def require_rate(rate: Rate) -> None:
    if rate not in (None, "max") and not (isinstance(rate, int | float) and 1 <= rate < math.inf):
        raise BadInput(f"cannot use --rate {rate}; give at least 1 image a second, or max")


@lru_cache(1)  # a run asks once for each step
def plan(network: Network, board: Board, rate: Rate = None) -> Plan:
    require_rate(rate)
    planner, room = _Planner(network, board), _room(network, board)
    roomy = replace(room, luts=min(room.luts, int(board.capacity.luts * board.roomy_share)))
    clocks = board.clock_mhz, *board.faster_clocks

    def most_images() -> Plan:
        return replace(planner.most_images(roomy if planner.smallest(roomy) else room), clock_mhz=clocks[-1])

    if rate == "max":
        return most_images()
    cycles = int(board.clock_mhz * 1e6 / (rate or DEFAULT_RATE))
    if rate is None:
        share = min(1, max(1 / 3, _QUICK_LUTS / board.capacity.luts))
        part = replace(room, luts=min(room.luts, int(board.capacity.luts * share)), dsps=int(room.dsps * share))
        if not planner.smallest(part):
            # A network that needs more than that at any rate gets only a little more than it needs.
            least = planner.smallest(room)
            part = (
                replace(room, luts=min(room.luts, max(part.luts, int(1.15 * least.resources.luts)))) if least else room
            )
        return planner.fastest(part, cycles)
    for space, clock in product((roomy, room), clocks):
        if found := planner.within(space, int(clock * 1e6 / rate)):
            return found if clock == found.clock_mhz else replace(found, clock_mhz=clock)
    offered = int(most_images().images_per_s)
    raise DoesNotFit(
        f"{rate:,.0f} images a second is too many for {board.name}: {planner.obstacle(room, cycles)}. "
        f"--rate {offered} fits"
    )


def fits(graph: Graph, weight_bits: Callable[[Weighted], int], board: Board, rate: Rate = None) -> bool:
    """At `rate`, if that is a number. Random weights stand in, whose sums are wider than trained ones."""
    rng, parameters = np.random.default_rng(0), {}
    for layer in graph.summing():
        shape, bits = graph.weight_shape(layer), weight_bits(layer) if isinstance(layer, Weighted) else 8
        low, high = (1, 1) if isinstance(layer, AveragePool) else Interval.of_weights(bits)
        weights = (rng.integers(low, high + 1, shape, np.int8) | (bits == 1)) * graph.taps(layer)[..., None]
        bias, multiplier, shift = (rng.integers(*ends, shape[0]) for ends in ((-4000, 4000), (5, 11), (8, 12)))
        parameters[layer.name] = Parameters(weights, bias, multiplier, shift, bits, output_bits=8)
    tables = {layer.name: rng.integers(0, 256, 256) for layer in graph.layers if isinstance(layer, Lookup)}
    network = Network(graph, parameters, tables)
    planner, fastest_clock = _Planner(network, board), max([board.clock_mhz, *board.faster_clocks])
    cycles = planner.slowest if rate is None or rate == "max" else int(fastest_clock * 1e6 / rate)
    return planner.within(_room(network, board), cycles) is not None


def weight_room(board: Board) -> float:
    """The bits of weights that leave block RAM for the buffers, and for ROMs that do not fill their last blocks."""
    in_sprams = board.capacity.sprams * SPRAM_DEPTH * SPRAM_WIDTH
    return _WEIGHT_SHARE * max(board.capacity.brams * board.family.bram_bits, in_sprams)


def _room(network: Network, board: Board) -> Resources:
    """What the core may use. The rest would not route, or is the host link's: logic, a test image and a queue."""
    image_blocks = math.ceil(network.graph.input_shape.size * 9 / board.family.bram_bits)
    luts = int(board.capacity.luts * board.family.routable_share) - _LINK_LUTS
    return replace(board.capacity, luts=luts, brams=board.capacity.brams - 2 * image_blocks)


class _Planner:
    def __init__(self, network: Network, board: Board) -> None:
        self.network, self.board = network, board
        layers = array_layers(network.graph)
        self.workloads, self._fusing = (
            [Workload(network, layer, fuses) for layer in layers] for fuses in (False, True)
        )
        self.mults = sum(work.mults for work in self.workloads)
        self._folds: dict[tuple[Any, ...], Fold] = {}
        self.slowest = max(max(work.products, work.arrivals * work.source.channels) for work in self.workloads) * 2

    def fastest(self, room: Resources, fewest_cycles: int) -> Plan:
        """Bisects to within a percent; `fewest_cycles` is fast enough."""
        if found := self.within(room, fewest_cycles):
            return found
        best = self.smallest(room)
        if not best:
            raise DoesNotFit(f"the network is too large for {self.board.name}: {self.obstacle(room, self.slowest)}")
        too_few = max(1, fewest_cycles, self.mults // (room.luts // 8 + 2 * room.dsps))
        while best.cycles_per_image > too_few * 1.01 + 1:
            cycles = max(too_few + 1, math.isqrt(too_few * best.cycles_per_image))
            if found := self.within(room, cycles):
                best = found
            else:
                too_few = cycles
        return best

    def most_images(self, room: Resources) -> Plan:
        """The last few percent of cycles can take a great deal of logic, which costs more clock than it saves."""
        fastest = self.fastest(room, 1)
        slower = (self.within(room, int(factor * fastest.cycles_per_image)) for factor in _SLOWDOWNS)

        def merit(plan: Plan) -> float:
            return plan.images_per_s * (1 - 0.15 * plan.resources.luts / self.board.capacity.luts)

        return max([fastest, *filter(None, slower)], key=merit)

    def smallest(self, room: Resources) -> Plan | None:
        return self.within(room, self.slowest)

    def within(self, room: Resources, cycles: int) -> Plan | None:
        for attempt, candidate in enumerate(self._plans(room, cycles)):
            # The rough figure rules most plans out before their ROMs are laid out.
            rough = sum(map(rough_resources, candidate.folds.values()), Resources())
            if rough.luts > 1.1 * room.luts and attempt == 0:
                return None  # sparing the block RAM would only take more LUTs
            plausible = rough.luts <= room.luts and rough.brams <= room.brams + 4
            if plausible and max(_shares(candidate.resources, room).values()) <= 1:
                return candidate
        return None

    def obstacle(self, room: Resources, cycles: int) -> str:
        """Names the resource that runs out, the layer that takes most of it, and what would fit."""
        plans = list(self._plans(room, cycles))
        if not plans:
            stuck = [work.name for work in self.workloads if not _shapes(work, cycles)]
            return f"{stuck[0] if stuck else 'the input'} cannot pass its values on in {cycles} cycles"
        used = min(plans, key=lambda each: max(_shares(each.resources, room).values()))
        shares = _shares(used.resources, room)
        kind = max(shares, key=shares.__getitem__)
        layer, taken = max(
            ((name, getattr(cost, kind)) for name, cost in used.layer_resources.items()), key=lambda e: e[1]
        )
        needed, free = getattr(used.resources, kind), getattr(room, kind)
        text = f"it needs {needed:,} {RESOURCE_NAMES[kind]}, {taken:,} of them for {layer}, and {free:,} are free"
        if cycles < self.slowest:
            return text
        units = self.network.graph.shapes[layer].channels * (taken - needed + free) // taken
        way_out = f"about {units} channels or units in {layer} would fit" if units > 0 else "several layers must shrink"
        return f"{text}; {way_out}. Search again with --board, or use a larger board"

    def _plans(self, room: Resources, cycles: int) -> Iterator[Plan]:
        """From generous with block RAM to sparing, and then with more and more layers' weights in SPRAM."""
        source, needed = self.network.graph.input_shape, self.mults / cycles
        workloads = self._fusing if needed > _LARGE_DESIGN else self.workloads
        if source.size // input_lanes(source) > cycles or not all(
            shapes := [_shapes(work, cycles) for work in workloads]
        ):
            return
        # Scarce DSPs all get used whichever folds are chosen, so then they may be left out of the choice.
        dsp_shares = (1,) if needed <= room.dsps else (room.dsps / needed, 0)
        registered = self.board.family.registered_ram is not None and needed > _LARGE_DESIGN
        largest_first = sorted(workloads, key=lambda work: -work.numbers.weights.size * work.numbers.weight_bits)
        for loaded, luts_per_block in product(range(min(room.sprams, len(shapes)) + 1), _LUTS_PER_BLOCK):
            memories, choices = Memories(self.board.family, luts_per_block, registered), []
            for dsp_share in dsp_shares:
                folds, sprams = [], 0
                for work, options in zip(workloads, shapes, strict=True):
                    first = sprams if work in largest_first[:loaded] else None
                    candidates = (self._fold(work, memories, *shape, 0, first) for shape in options)
                    folds.append(min(candidates, key=lambda fold: _price(fold, dsp_share)))
                    sprams += rom.blocks if (rom := folds[-1].loaded_rom) else 0
                choices.append(self._give_dsps(folds, room.dsps))
            folds = min(choices, key=lambda folds: sum(rough_resources(fold).luts for fold in folds))
            yield Plan(self.network, self.board, {fold.work.name: fold for fold in folds}, self.board.clock_mhz)

    def _fold(self, *fields: Any) -> Fold:
        """A fold remembers what has been worked out about it, and the search meets the same ones again and again."""
        if fields not in self._folds:
            self._folds[fields] = Fold(*fields)
        return self._folds[fields]

    def _give_dsps(self, folds: list[Fold], dsps: int) -> list[Fold]:
        given = {}
        for fold in sorted(folds, key=_dsp_gain, reverse=True):
            units = min(len(fold.dsp_groups), dsps // fold.pixels)
            sizes = fold.pixels, fold.outputs, fold.inputs, fold.lanes
            given[fold.work] = self._fold(fold.work, fold.memories, *sizes, units, fold.first_spram)
            dsps -= units * fold.pixels
        return [given[fold.work] for fold in folds]


def _shapes(work: Workload, cycles: int) -> list[tuple[int, int, int, int]]:
    """Pixels, outputs, inputs and lanes of the leanest arrays that finish in `cycles`."""
    channels, width, words_taken = work.result.channels, work.result.width, cycles // work.arrivals
    pixels, outputs = np.ix_([count for count in range(1, width + 1) if width % count == 0], work.output_counts)
    words = np.minimum(cycles * pixels // (work.result.pixels * work.block_taps), min(words_taken, work.depth))
    possible = (words > 0) & (words_taken * outputs >= channels * work.depthwise)
    inputs = -(-work.depth // words.clip(min=1))
    block_cycles = work.block_taps * -(-work.depth // inputs)
    table = np.stack(np.broadcast_arrays(pixels * outputs * inputs, pixels, outputs, inputs, block_cycles))[:, possible]
    shapes, starved, fewest = [], [], math.inf
    for multipliers, pixels, outputs, inputs, block_cycles in table.T[np.lexsort(table[::-1])].tolist():
        if multipliers > 1.25 * fewest + 1 or len(shapes) >= _MOST_SHAPES:
            break
        widths = [count for count in range(1, outputs) if outputs % count == 0] + [outputs * n for n in (1, 2, 3, 4)]
        for lanes in [1] if work.is_last else widths:
            if pixels * math.ceil(channels / lanes) <= block_cycles:
                intake = work.arrivals * math.ceil(work.source.channels / (outputs if work.depthwise else inputs))
                fed = intake <= work.result.pixels // pixels * block_cycles or not work.mults
                (shapes if fed else starved).append((pixels, outputs, inputs, lanes))
                fewest = min(fewest, multipliers) if fed else fewest
                break
    return shapes or starved[:4]


def _price(fold: Fold, dsp_share: float) -> float:
    cost = rough_resources(fold)
    saved = dsp_share * len(fold.dsp_groups) * fold.pixels * _dsp_gain(fold)
    # A wide output stream costs the next stages too.
    extras = fold.multipliers * _LUTS_PER_MULTIPLIER + fold.lanes * 100
    return cost.luts - saved + cost.brams * min(fold.memories.luts_per_block, 5000) + cost.sprams * 300 + extras


@per_fold
def _dsp_gain(fold: Fold) -> float:
    """The LUTs that one more DSP saves, on average."""
    products = sum(map(len, fold.dsp_groups)) / max(1, len(fold.dsp_groups))
    return products * (logic_product_luts(fold) - dsp_product_luts(fold))


def _shares(used: Resources, room: Resources) -> dict[str, float]:
    return {name: count / max(getattr(room, name), 0.5) for name, count in vars(used).items()}
