"""The two methods of Hou's paper, choosing on held-out data. Each gives ever smaller networks."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ...core.network import FloatNetwork, FloatParameters
from ...core.system.progress import Progress
from .groups import Cut, Group, mixed_cut, without
from .judge import PruningJudge, values_of

ANGLE = 15
"""Units whose activations lie within so many degrees of each other count as the same."""
_LARGEST_GROUP = 4
_CONSTANT = 1e-3  # of the liveliest unit's standard deviation
_MOST_ROWS = 20_000
_STAGES = 16
POPULATION = 20
GENERATIONS = 100
_TINY = 1e-9
_MUTATION_RATE = 0.01


def distinctiveness(
    network: FloatNetwork, groups: Sequence[Group], judge: PruningJudge, extended: bool = True
) -> Iterator[FloatNetwork]:
    """Without `extended`, only the paper's pairs: no constant units, and no larger groups."""
    removals = []
    for group in groups:
        name = group.readers[0].inputs[0]
        values = values_of(network, judge.inputs, [name])[name].permute(0, 2, 3, 1).reshape(-1, group.units)
        removals.append(_Removals(values[:: math.ceil(len(values) / _MOST_ROWS) | 1].double().numpy(), extended))
    for share in np.arange(1, _STAGES + 1) / _STAGES:
        pairs = zip(groups, removals, strict=True)
        yield without(network, {group: mixed_cut(network, group, *each.after(share)) for group, each in pairs})


class _Removals:
    """Each step is some units, and the weighted others that stand in for them; the closest come first."""

    def __init__(self, values: NDArray[np.float64], extended: bool) -> None:
        self.mean = values.mean(axis=0)
        self.spread = values.std(axis=0)
        lively = self.spread > _CONSTANT * self.spread.max()
        directions = (values - self.mean) / np.where(lively, self.spread, np.inf)
        self.cosines = directions.T @ directions / len(values)
        self.alive = np.ones(len(lively), bool)
        self.steps: list[tuple[list[int], dict[int, float]]] = []
        for unit in np.flatnonzero(~lively).tolist() if extended else ():
            self._remove([unit], {})
        first, second = np.nonzero(np.triu(abs(self.cosines) > math.cos(math.radians(ANGLE)), 1))
        for pair in np.argsort(-abs(self.cosines[first, second]), kind="stable"):
            one, other = int(first[pair]), int(second[pair])
            if self.alive[one] and self.alive[other]:
                if self.cosines[one, other] > 0:
                    self._remove([other], {one: self.spread[other] / self.spread[one]})
                elif extended:
                    # Opposite units cancel only as far as their outgoing weights agree, so one of them stays.
                    self._remove([other], {one: -self.spread[other] / self.spread[one]})
                else:
                    self._remove([one, other], {})
        for unit in np.flatnonzero(self.alive & lively).tolist() if extended else ():
            if others := self._spanning(unit):
                self._remove([unit], others)

    def after(self, share: float) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """The kept units, their mixing and the constants, for `mixed_cut`, once this share of the steps is taken."""
        mixing = np.eye(len(self.mean))
        alive = np.ones(len(self.mean), bool)
        for units, others in self.steps[: round(share * len(self.steps))]:
            alive[units] = False
            for other, weight in others.items():
                mixing[:, other] += weight * mixing[:, units[0]]
        return np.flatnonzero(alive), mixing[:, alive], self.mean - mixing[:, alive] @ self.mean[alive]

    def _remove(self, units: list[int], others: dict[int, float]) -> None:
        if self.alive.sum() > len(units):
            self.alive[units] = False
            self.steps.append((units, others))

    def _spanning(self, unit: int) -> dict[int, float]:
        """A few other units whose weighted sum lies within the angle of this one, if there are such."""
        chosen: list[int] = []
        weights = np.zeros(0)
        for _ in range(min(_LARGEST_GROUP, int(self.alive.sum())) - 1):
            left = abs(self.cosines[unit] - weights @ self.cosines[chosen]) * self.alive
            left[[unit, *chosen]] = -1
            chosen.append(int(left.argmax()))
            weights = np.linalg.lstsq(self.cosines[np.ix_(chosen, chosen)], self.cosines[chosen, unit])[0]
            if weights @ self.cosines[chosen, unit] > math.cos(math.radians(ANGLE)) ** 2:
                return dict(zip(chosen, weights * self.spread[unit] / self.spread[chosen].clip(min=1e-30), strict=True))
        return {}


def genetic(
    network: FloatNetwork, groups: Sequence[Group], judge: PruningJudge, rng: Generator, progress: Progress
) -> Iterator[FloatNetwork]:
    """One bit for each unit, roulette selection, one-point crossover, uniform mutation; children replace the worst."""
    starts = np.cumsum([group.units for group in groups])

    def pruned(bits: NDArray[np.bool_]) -> FloatNetwork:
        cuts = {}
        for group, part in zip(groups, np.split(bits, starts[:-1]), strict=True):
            kept = np.flatnonzero(part) if part.any() else np.zeros(1, np.int64)
            readers = {each.name: network.parameters[each.name] for each in group.readers}
            cuts[group] = Cut(
                kept, {name: FloatParameters(old.weights[..., kept], old.bias) for name, old in readers.items()}
            )
        return without(network, cuts)

    def merit(bits: NDArray[np.bool_]) -> float:
        """Roulette selection needs a fitness that is never negative."""
        verdict = judge(pruned(bits))
        if len(judge.task.outputs) > 1:  # the metric knows only the first
            return 1 / (1 + verdict.expected_loss)
        return verdict.measured if judge.metric.form == "share" else 1 / (verdict.measured + _TINY)

    population = rng.random((POPULATION, starts[-1])) < 0.5
    fitness = np.array([merit(bits) for bits in population])
    for generation in range(GENERATIONS):
        progress("Evolving the units that stay", generation / GENERATIONS)
        parents = population[rng.choice(POPULATION, 2, replace=False, p=(fitness + _TINY) / (fitness + _TINY).sum())]
        children = np.where(np.arange(starts[-1]) < rng.integers(1, max(2, starts[-1])), parents, parents[::-1])
        for child in children ^ (rng.random(children.shape) < _MUTATION_RATE):
            if (found := merit(child)) >= fitness.min():
                worst = fitness.argmin()
                population[worst] = child
                fitness[worst] = found
    yield pruned(population[fitness.argmax()])
