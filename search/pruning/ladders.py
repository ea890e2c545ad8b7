"""The default method: each layer's champions at a ladder of sizes, and one path down all the ladders."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.random import Generator

from ...core.costs import layer_mults, weight_count
from ...core.layers import Weighted
from ...core.network import FloatNetwork
from ...core.system.progress import Progress
from ...data.parts import Samples
from ...quant.probes import blended
from ...train.held_out import Verdict
from .groups import Group, without
from .judge import PruningJudge, values_of
from .refit import Selection

Sizes = tuple[int, ...]
"""The units that each group keeps."""

_SAMPLES = 8000
_STORED_VALUES = 1 << 26
_FEWEST_SAMPLES = 64
_LOSSLESS = 3e-4
_INTERESTING = (0.002, 0.5)  # sizes with a divergence outside this lose next to nothing, or far too much
# The ratios between neighbouring sizes: for a lone group, for one of several, and where nobody is interested.
_FINE_RATIO = 1.1
_SHARED_RATIO = 1.4
_COARSE_RATIO = 1.5
_SPARE_FACTORS = (2, 4)


class Ladders:
    def __init__(
        self,
        network: FloatNetwork,
        groups: Sequence[Group],
        samples: Samples,
        judge: PruningJudge,
        rng: Generator,
        progress: Progress,
    ) -> None:
        self.network = network
        self.groups = groups
        self.judge = judge
        self.progress = progress
        self.whole = tuple(group.units for group in groups)
        self.verdict = cache(self._verdict)
        self.selections = []
        for index, group in enumerate(groups):
            progress("Gathering activations", index / len(groups))
            names = {reader.inputs[0] for reader in group.readers}
            count = min(_SAMPLES, _STORED_VALUES // sum(network.graph.shapes[name].size for name in names))
            sources = values_of(network, blended(samples, judge.task, max(count, _FEWEST_SAMPLES), rng), names)
            self.selections.append(Selection(network, judge.task, group, sources, rng, effort=1 / len(groups)))

    def pruned(self, sizes: Sizes) -> FloatNetwork:
        pairs = zip(self.selections, sizes, strict=True)
        return without(self.network, {each.group: each.cut(size) for each, size in pairs if size < each.group.units})

    def path(self) -> list[Sizes]:
        """From the whole network down: each step narrows the layer that loses least for what it saves."""
        ladders = [self._ladder(index) for index in range(len(self.groups))]
        worth = [self._worth(group) for group in self.groups]
        path = [self.whole]

        def price(index: int) -> float:
            size = path[-1][index]
            ladder = ladders[index]
            per_unit = ((ladder[lower] - ladder[size]) / (size - lower) for lower in ladder if lower < size)
            return min(per_unit, default=math.inf) / worth[index]

        while math.isfinite(price(index := min(range(len(ladders)), key=price))):
            lower = max(size for size in ladders[index] if size < path[-1][index])
            path.append((*path[-1][:index], lower, *path[-1][index + 1 :]))
        return path

    def _verdict(self, sizes: Sizes) -> Verdict:
        return self.judge(self.pruned(sizes))

    def _ladder(self, index: int) -> dict[int, float]:
        """The divergence at each size with the other layers whole, up to a size that loses nothing."""
        units = self.whole[index]
        ladder = {units: 0.0}
        ratio = _FINE_RATIO if len(self.groups) == 1 else _SHARED_RATIO
        size = 1
        while size < units:
            self.progress("Evolving the units that stay", (index + math.log(size) / math.log(units)) / len(self.groups))
            ladder[size] = self.verdict((*self.whole[:index], size, *self.whole[index + 1 :])).divergence
            if ladder[size] < _LOSSLESS:
                break
            is_interesting = _INTERESTING[0] < ladder[size] < _INTERESTING[1]
            size = max(size + 1, round(size * (ratio if is_interesting else _COARSE_RATIO)))
        if len(self.groups) == 1:
            # One sample can fail a size that seems lossless, and the next choice should not be the whole layer.
            spare = (size * factor for factor in _SPARE_FACTORS if size * factor < units)
            ladder |= {larger: self.verdict((larger,)).divergence for larger in spare}
        return ladder

    def _worth(self, group: Group) -> float:
        """One unit's share of the weights plus its share of the multiplications."""
        graph = self.network.graph
        layers = [layer for layer in (*group.members, *group.readers) if isinstance(layer, Weighted)]
        shares = (
            np.sum([cost(graph, layer) for layer in layers])
            / np.sum([cost(graph, layer) for layer in graph.weighted()])
            for cost in (weight_count, layer_mults)
        )
        return float(sum(shares)) / group.units
