"""The method of Wang's thesis, chapters 3 and 4: NSGA-II on a template's kernels, with every candidate trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.random import Generator

from ..core.costs import costs
from ..core.errors import BadInput
from ..core.layers import Kernel
from ..train.loop import Recipe
from .finals import train_finalists
from .front import Point, reference_points
from .genome import SHAPES, Genome, Stage, drawn
from .nsga import POPULATION, generations
from .rounds import Rounds
from .schedule import SEMI_FINALS_END
from .spaces import TemplateSpace
from .spaces.space import MUTATION_RATE

_FINAL_EPOCHS = 100
_SLOWER_FROM = 0.3


def _constant(done: float) -> float:
    return 1


def _stepped(done: float) -> float:
    return 1 if done < _SLOWER_FROM else 0.1


_ADAM = Recipe(30, augment=False, learning_rate=1e-3, schedule=_constant, weight_decay=0, dropout=0, label_smoothing=0)


@dataclass(frozen=True)
class Published:
    """The defaults are the thesis's."""

    objectives: int = 2
    """Error and convolution multiplications; with 3, kernels can be removed, and their count is the third."""
    population: int = POPULATION
    generations: int = 100
    epochs: float = _ADAM.epochs

    def __post_init__(self) -> None:
        if self.objectives not in (2, 3):
            raise BadInput("--objectives must be 2 or 3")
        if self.population < 2 or self.generations < 0 or not 0 < self.epochs < math.inf:
            raise BadInput("--population must be at least 2, --generations 0 or more, and --epochs above 0")

    @property
    def evaluations(self) -> int:
        return self.population * (self.generations + 1)

    @property
    def genes(self) -> list[Kernel | None]:
        return [*SHAPES, *[None] * (self.objectives == 3)]

    def mutate(self, parent: Genome, space: TemplateSpace, rng: Generator, rate: float = MUTATION_RATE) -> Genome:
        """Each gene is drawn afresh with the probability `rate`. A layer keeps at least one kernel."""
        stages = []
        for stage, most in zip(parent.stages, space.template.channels, strict=True):
            genes = [*stage.kernels, *[None] * (most - len(stage.kernels))]
            pairs = zip(genes, drawn(self.genes, most, rng), rng.random(most) < rate, strict=True)
            stages.append(
                Stage(
                    tuple(filter(None, (new if redrawn else old for old, new, redrawn in pairs))) or stage.kernels[:1]
                )
            )
        return Genome(tuple(stages), parent.units)

    def first_population(self, space: TemplateSpace, rng: Generator) -> list[Genome]:
        own = space.template.kernel
        uniform = [own, *sorted(set(SHAPES) - {own})] if self.objectives == 3 else []
        genomes = [space.uniform(kernel) for kernel in uniform][: self.population]
        return genomes + [self.mutate(space.uniform(own), space, rng, 1) for _ in range(self.population - len(genomes))]

    def explore(self, rounds: Rounds) -> list[Genome]:
        """Gives the three reference nets. A budget or `--evaluations` ends the evolution early."""
        space, schedule, rng, numbers = rounds.space, rounds.schedule, np.random.default_rng(rounds.seed), count()
        assert isinstance(space, TemplateSpace)
        most = min(schedule.evaluations or self.evaluations, self.evaluations)
        recipe = replace(_ADAM, epochs=self.epochs)
        rounds.begin("trial", most)

        def is_over() -> bool:
            return schedule.left_until(SEMI_FINALS_END) <= 0 or len(rounds.journal.of("trial")) >= most

        def objectives(genomes: Sequence[Genome]) -> list[list[float]]:
            entries = list(zip(genomes, numbers, strict=False))
            for genome, number in entries:
                rounds.wait_for_worker()
                if number < most and (number < 2 or schedule.left_until(SEMI_FINALS_END) > 0):
                    rounds.submit(number, genome, recipe, schedule.left_until(SEMI_FINALS_END + 0.1))
            rounds.drain()
            errors = {number: 1 - each.accuracy for number, each in rounds.journal.of("trial").items()}
            rows = (
                [errors.get(n, 1), costs(space.graph(genome)).conv_mults, genome.kernel_count] for genome, n in entries
            )
            return [row[: self.objectives] for row in rows]

        def child(parent: Genome) -> Genome:
            return space.repair(self.mutate(parent, space, rng), rng)

        start = [space.repair(genome, rng) for genome in self.first_population(space, rng)]
        for generation, _ in enumerate(generations(start, objectives, child, rng, self.population), 1):
            if is_over() and max(rounds.journal.of("trial")) < generation * self.population:
                break
        trials = [each for each in rounds.journal.of("trial").values() if each.accuracy]
        if not trials:
            return []
        points = [Point(costs(space.graph(each.genome)).conv_mults, each.accuracy) for each in trials]
        return [space.placed(trials[index].genome, rng) for index in reference_points(points).values()]

    def run(self, rounds: Rounds) -> None:
        epochs = _FINAL_EPOCHS * self.epochs / _ADAM.epochs
        if chosen := self.explore(rounds):
            train_finalists(rounds, chosen, recipe=replace(_ADAM, epochs=epochs, augment=True, schedule=_stepped))
