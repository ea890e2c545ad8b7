"""Chooses what to train next: NSGA-II runs on the surrogate, and the best of what it meets at each cost is taken."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

import numpy as np
from numpy.random import Generator

from .experience import Experience
from .genome import Genome
from .journal import Evaluation
from .nsga import POPULATION, generations
from .spaces import Space
from .surrogate import Surrogate, features

_GENERATIONS = 8
_EXPERIENCED_GENERATIONS = 4
_TRIALS_PER_GENERATION = 8
_NEAREST = 0.3  # in the surrogate's features; closer nets differ by less than their trials' noise
_PLANNER_TRIES = 6


class Breeder:
    def __init__(self, space: Space, cheapest: float, experience: Experience | None = None) -> None:
        """Nets below `cheapest` multiplications are of no interest."""
        self.space, self.cheapest, self.experience = space, cheapest, experience
        self.mults, self.allows = cache(space.mults), cache(space.allows)
        self.features = cache(lambda genome: features(space.graph(genome)))

    def bred(
        self,
        trials: Sequence[Evaluation],
        ceilings: Sequence[float],
        barred: Iterable[Genome],
        caution: float,
        rng: Generator,
    ) -> list[Genome]:
        """For each ceiling on the multiplications, the best net that resembles neither a barred nor a chosen one."""
        # A failure says little about a net's neighbours.
        trials = [each for each in trials if math.isfinite(each.loss)] or trials
        nets, experience = [self.features(each.genome) for each in trials], self.experience
        surrogate = Surrogate(nets, [each.loss for each in trials], experience and experience.worth)
        losses: dict[Genome, float] = {}

        def objectives(genomes: Sequence[Genome]) -> list[tuple[float, float]]:
            found = surrogate.loss([self.features(genome) for genome in genomes], caution)
            losses.update(zip(genomes, found, strict=True))
            return [(math.log(max(self.cheapest, self.mults(genome))), losses[genome]) for genome in genomes]

        def mutate(parent: Genome) -> Genome:
            child = self.space.mutate(parent, rng)
            if rng.random() < 0.3:
                return self.space.sized(child, rng.choice(ceilings), rng)
            return self.space.repair(child, rng)

        strangers = [self.space.random(rng, ceiling) for ceiling in np.resize(ceilings, POPULATION)]
        known = [each.genome for each in trials]
        # A surrogate that has seen little would be led astray by a long evolution.
        count = min(
            _GENERATIONS, (_EXPERIENCED_GENERATIONS if experience else 1) + len(trials) // _TRIALS_PER_GENERATION
        )
        if experience:
            known += [
                net for ceiling in dict.fromkeys(ceilings) for net in experience.parents(self.space, ceiling, rng)
            ]
        list(islice(generations(known + strangers, objectives, mutate, rng), count))
        ranked, chosen = sorted(losses, key=losses.__getitem__), []
        taken = [self.features(genome) for genome in barred]
        for ceiling in ceilings:
            chosen.append(self._best(ranked, ceiling, np.array(taken), rng))
            taken.append(self.features(chosen[-1]))
        return chosen

    def _best(self, ranked: Sequence[Genome], ceiling: float, taken: np.ndarray, rng: Generator) -> Genome:
        fresh = (
            genome
            for genome in ranked
            if self.mults(genome) <= ceiling
            and not (len(taken) and np.linalg.norm(taken - self.features(genome), axis=1).min() < _NEAREST)
        )
        tried = list(islice(fresh, _PLANNER_TRIES)) or [self.space.random(rng, ceiling)]
        return next(filter(self.allows, tried), None) or self.space.placed(tried[0], rng)
