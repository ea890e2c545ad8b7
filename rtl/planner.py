"""Chooses every stage's fold, so that all take about equally long and the chip holds them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Literal

from ..core.boards import Board, Resources
from ..core.errors import BadInput, DoesNotFit
from ..core.graph import MaxPool
from ..core.network import Network
from .estimates import dsp_product_luts, logic_product_luts, rough_resources
from .folding import Fold, Workload
from .loaded import SPRAM_DEPTH, SPRAM_WIDTH
from .sizes import Plan, input_lanes
from .storage import Memories

Rate = float | Literal["max"] | None
"""Images a second. None is `DEFAULT_RATE`, or what a third of the chip gives if that is less."""

DEFAULT_RATE = 10_000
_QUICK_LUTS = 6_000  # any design this small builds in minutes, whatever share of the chip it is
_LUTS_PER_BLOCK = (60, 200, 700, 2500, 10**9)  # tried in turn until the block RAM suffices
_LUTS_PER_MULTIPLIER = 120  # weighs against idle multipliers, even where DSPs are spare
_WEIGHT_SHARE = 0.55
_LINK_LUTS = 600
_NAMES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "sprams": "SPRAMs"}


def require_rate(rate: Rate) -> None:
    if rate not in (None, "max") and not (isinstance(rate, int | float) and 0 < rate < math.inf):
        raise BadInput(f"cannot use --rate {rate}; give images a second, or max")


def plan(network: Network, board: Board, rate: Rate = None) -> Plan:
    require_rate(rate)
    planner, room = _Planner(network, board), _room(network, board)
    if rate == "max":
        return planner.fastest(room, 1)
    cycles = int(board.clock_mhz * 1e6 / (rate or DEFAULT_RATE))
    if rate is None:
        share = min(1, max(1 / 3, _QUICK_LUTS / board.capacity.luts))
        part = replace(room, luts=min(room.luts, int(board.capacity.luts * share)), dsps=int(room.dsps * share))
        return planner.fastest(part if planner.smallest(part) else room, cycles)
    if found := planner.within(room, cycles):
        return found
    fastest = planner.fastest(room, cycles)
    raise DoesNotFit(
        f"{rate:,.0f} images a second is too many for {board.name}: {planner.obstacle(room, cycles)}. "
        f"--rate {int(fastest.images_per_s)} fits"
    )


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
        self.workloads = [Workload(network, layer) for layer in network.graph.weighted()]
        self.slowest = max(max(work.mults, work.source.size) for work in self.workloads) * 2

    def fastest(self, room: Resources, fewest_cycles: int) -> Plan:
        """Bisects to within a percent; `fewest_cycles` is fast enough."""
        if found := self.within(room, fewest_cycles):
            return found
        best = self.smallest(room)
        if not best:
            raise DoesNotFit(f"the network is too large for {self.board.name}: {self.obstacle(room, self.slowest)}")
        too_few = max(1, fewest_cycles)
        while best.cycles_per_image > too_few * 1.01 + 1:
            cycles = max(too_few + 1, math.isqrt(too_few * best.cycles_per_image))
            if found := self.within(room, cycles):
                best = found
            else:
                too_few = cycles
        return best

    def smallest(self, room: Resources) -> Plan | None:
        return self.within(room, self.slowest)

    def within(self, room: Resources, cycles: int) -> Plan | None:
        for candidate in self._plans(room, cycles):
            # The rough figure rules most plans out before their ROMs are laid out.
            rough = sum(map(rough_resources, candidate.folds.values()), Resources())
            if (
                rough.luts <= 1.1 * room.luts
                and rough.brams <= room.brams + 4
                and max(_shares(candidate.resources, room).values()) <= 1
            ):
                return candidate
        return None

    def obstacle(self, room: Resources, cycles: int) -> str:
        """Names the resource that runs out, the layer that takes most of it, and what would fit."""
        plans = list(self._plans(room, cycles))
        if not plans:
            stuck = [work.name for work in self.workloads if not any(self._shapes(work, cycles))]
            return f"{stuck[0] if stuck else 'the input'} cannot pass its values on in {cycles} cycles"
        used = min(plans, key=lambda each: max(_shares(each.resources, room).values()))
        shares = _shares(used.resources, room)
        kind = max(shares, key=shares.__getitem__)
        layer, taken = max(
            ((name, getattr(cost, kind)) for name, cost in used.layer_resources.items()), key=lambda e: e[1]
        )
        needed, free = getattr(used.resources, kind), getattr(room, kind)
        text = f"it needs {needed:,} {_NAMES[kind]}, {taken:,} of them for {layer}, and {free:,} are free"
        if cycles < self.slowest:
            return text
        units = self.network.graph.shapes[layer].channels * (taken - needed + free) // taken
        way_out = f"about {units} channels or units in {layer} would fit" if units > 0 else "several layers must shrink"
        return f"{text}; {way_out}. Search again with --board, or use a larger board"

    def _plans(self, room: Resources, cycles: int) -> Iterator[Plan]:
        """From generous with block RAM to sparing, and then with more and more layers' weights in SPRAM."""
        shapes = [list(self._shapes(work, cycles)) for work in self.workloads]
        source = self.network.graph.input_shape
        if not all(shapes) or source.size // input_lanes(source) > cycles:
            return
        # With DSPs to spare for every product, a fold's logic multipliers would not be built.
        needed = sum(work.mults for work in self.workloads) / cycles
        largest_first = sorted(self.workloads, key=lambda work: -work.numbers.weights.size * work.numbers.weight_bits)
        for loaded, luts_per_block in product(range(min(room.sprams, len(shapes)) + 1), _LUTS_PER_BLOCK):
            folds, sprams = [], 0
            for work, options in zip(self.workloads, shapes, strict=True):
                place = {"memories": Memories(self.board.family, luts_per_block)}
                place |= {"first_spram": sprams if work in largest_first[:loaded] else None}
                folds.append(_cheapest([replace(fold, **place) for fold in options], min(1, room.dsps / needed)))
                sprams += rom.blocks if (rom := folds[-1].loaded_rom) else 0
            yield Plan(self.network, self.board, {fold.work.name: fold for fold in _give_dsps(folds, room.dsps)})

    def _shapes(self, work: Workload, cycles: int) -> Iterator[Fold]:
        """Arrays that finish in `cycles`, with not many more multipliers than the leanest of them."""
        graph, memories = self.network.graph, Memories(self.board.family, _LUTS_PER_BLOCK[0])
        # Behind a pool, pixels come only during the last row of each window, and so that much faster.
        source = next((layer for layer in graph.layers if layer.name in work.layer.inputs), None)
        arrivals = (
            graph.source_shape(source).pixels / source.size[1] if isinstance(source, MaxPool) else work.source.pixels
        )
        channels, width = work.result.channels, work.result.width
        options = []
        for outputs in range(1, min(channels, 128) + 1):
            steps = int(work.pass_taps(outputs).sum()) * work.pixels_per_tap
            for pixels in (count for count in range(1, width + 1) if width % count == 0):
                words = min(cycles * pixels // (work.result.pixels * steps), work.source.channels)
                if words:
                    inputs = math.ceil(work.source.channels / words)
                    options.append((pixels * outputs * inputs, pixels, outputs, inputs))
        leanest = math.inf
        for multipliers, pixels, outputs, inputs in sorted(options):
            if multipliers > 1.25 * leanest + 1:
                return
            fold = Fold(work, memories, pixels, outputs, inputs, lanes=1)
            if arrivals * math.ceil(work.source.channels / inputs) > fold.cycles:
                continue
            widths = [count for count in range(1, outputs) if outputs % count == 0] + [
                outputs * n for n in (1, 2, 3, 4)
            ]
            for lanes in [1] if work.is_last else widths:
                if pixels * math.ceil(channels / lanes) <= fold.block_cycles:
                    leanest = min(leanest, multipliers)
                    yield replace(fold, lanes=lanes)
                    break


def _cheapest(options: list[Fold], dsp_share: float) -> Fold:
    def price(fold: Fold) -> float:
        cost = rough_resources(fold)
        saved = dsp_share * len(fold.dsp_groups) * fold.pixels * _dsp_gain(fold)
        # A wide output stream costs the next stages too.
        extras = fold.multipliers * _LUTS_PER_MULTIPLIER + fold.lanes * 100
        return cost.luts - saved + cost.brams * min(fold.memories.luts_per_block, 5000) + cost.sprams * 300 + extras

    return min(options, key=price)


def _dsp_gain(fold: Fold) -> float:
    """The LUTs that one more DSP saves, on average."""
    products = sum(map(len, fold.dsp_groups)) / max(1, len(fold.dsp_groups))
    return products * (logic_product_luts(fold) - dsp_product_luts(fold))


def _give_dsps(folds: list[Fold], dsps: int) -> list[Fold]:
    given = {}
    for fold in sorted(folds, key=_dsp_gain, reverse=True):
        given[fold.work.name] = min(len(fold.dsp_groups), dsps // fold.pixels)
        dsps -= given[fold.work.name] * fold.pixels
    return [replace(fold, dsp_units=given[fold.work.name]) for fold in folds]


def _shares(used: Resources, room: Resources) -> dict[str, float]:
    return {name: count / max(getattr(room, name), 0.5) for name, count in vars(used).items()}
