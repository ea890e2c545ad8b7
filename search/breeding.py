"""Chooses what to train next: NSGA-II runs on the surrogate, and the best of what it meets at each cost is taken."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice

import numpy as np
from numpy.random import Generator

from ..core.defaults import PUBLISHED_POPULATION
from .genome import Genome
from .journal import Evaluation
from .nsga import generations
from .spaces import Space
from .surrogate import Features, Surrogate, features

# A surrogate that has seen little would be led astray by a long evolution, so the generations grow with the trials.
_FEWEST_GENERATIONS = 1
_MOST_GENERATIONS = 8
_TRIALS_PER_GENERATION = 8
_RESIZING_RATE = 0.3  # this share of the children is brought to one of the wanted costs
_NEAREST = 0.3  # a distance between features; closer nets differ by less than their trials' noise
_PLANNER_TRIES = 2  # nets that are cut down to fit; the surrogate then chooses among them

Predict = Callable[[Sequence[Genome]], list[float]]
"""Gives the surrogate's loss for each net."""


class Breeder:
    def __init__(self, space: Space, lowest_cost: float) -> None:
        """A net gains nothing by being cheaper than `lowest_cost`."""
        self.space = space
        self.lowest_cost = lowest_cost
        self._features = cache(lambda genome: features(space.design(genome)))

    def bred(
        self,
        trials: Sequence[Evaluation],
        most_costs: Sequence[float],
        barred: Iterable[Genome],
        caution: float,
        rng: Generator,
    ) -> list[Genome]:
        """For each of `most_costs`, the best net within it that resembles neither a barred net nor a chosen one.

        `caution` is the number of standard deviations that are added to each predicted loss.
        """
        # A failure says little about a net's neighbours.
        trials = [each for each in trials if not each.failed] or trials
        surrogate = Surrogate([self._features(each.genome) for each in trials], [each.loss for each in trials])

        def predict(genomes: Sequence[Genome]) -> list[float]:
            return surrogate.loss([self._features(genome) for genome in genomes], caution).tolist()

        losses = self._evolved(trials, most_costs, predict, rng)
        ranked = sorted(losses, key=losses.__getitem__)
        taken = [self._features(genome) for genome in barred]
        chosen = []
        for cost in most_costs:
            chosen.append(self._best(ranked, cost, taken, predict, rng))
            taken.append(self._features(chosen[-1]))
        return chosen

    def _evolved(
        self, trials: Sequence[Evaluation], most_costs: Sequence[float], predict: Predict, rng: Generator
    ) -> dict[Genome, float]:
        """Every net that NSGA-II meets, with its predicted loss. None of them is trained here."""
        space = self.space
        losses: dict[Genome, float] = {}

        def objectives(genomes: Sequence[Genome]) -> list[tuple[float, float]]:
            losses.update(zip(genomes, predict(genomes), strict=True))
            return [(math.log(max(self.lowest_cost, space.cost(genome))), losses[genome]) for genome in genomes]

        def child_of(parent: Genome) -> Genome:
            child = space.mutate(parent, rng)
            if rng.random() < _RESIZING_RATE:
                return space.sized(child, rng.choice(most_costs), rng)
            return space.repair(child, rng)

        random_nets = [space.random(rng, cost) for cost in np.resize(most_costs, PUBLISHED_POPULATION)]
        known_nets = [each.genome for each in trials]
        evolution = generations(known_nets + random_nets, objectives, child_of, rng)
        for _ in range(min(_MOST_GENERATIONS, _FEWEST_GENERATIONS + len(trials) // _TRIALS_PER_GENERATION)):
            next(evolution)
        return losses

    def _best(
        self, ranked: Sequence[Genome], most_cost: float, taken: Sequence[Features], predict: Predict, rng: Generator
    ) -> Genome:
        taken_features = np.array(taken)

        def is_new(genome: Genome) -> bool:
            return not taken or bool(np.linalg.norm(taken_features - self._features(genome), axis=1).min() >= _NEAREST)

        eligible = (genome for genome in ranked if self.space.cost(genome) <= most_cost and is_new(genome))
        best_few = list(islice(eligible, _PLANNER_TRIES)) or [self.space.random(rng, most_cost)]
        fitted = []
        for genome in best_few:
            fitted.append(self.space.shrunk_to_fit(genome, rng))
            if fitted[-1] == genome:
                break
        fitted = list(filter(is_new, fitted)) or fitted
        return fitted[np.argmin(predict(fitted))]
