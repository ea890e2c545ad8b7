"""The method of Wang's thesis, chapters 3 and 4: NSGA-II on a template's kernels, with every candidate trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..core.costs import costs
from ..core.defaults import PUBLISHED_EPOCHS, PUBLISHED_GENERATIONS, PUBLISHED_OBJECTIVES, PUBLISHED_POPULATION
from ..core.errors import BadInput
from ..core.layers import Kernel
from ..core.tasks import Metric
from ..train.loop import Recipe
from .dispatcher import Dispatcher
from .finals import train_finalists
from .front import FrontPoint, reference_points
from .genome import SHAPES, ConvBlock, Genome, drawn
from .journal import Evaluation
from .nsga import generations
from .schedule import SEMI_FINALS_END
from .spaces import TemplateSpace
from .spaces.space import MUTATION_RATE

# The thesis trains its chosen nets for 100 epochs, and divides the learning rate by ten after 30 of them.
_FINAL_EPOCHS = 100
_SLOWER_FROM = 0.3
_SLOWER_FACTOR = 0.1

# These are shares of a budget. The method has no semi-finals, so its trials have their time too.
_LAST_TRIAL_BEGINS = SEMI_FINALS_END
_LAST_TRIAL_ENDS = SEMI_FINALS_END + 0.1
_FEWEST_TRIALS = 2  # these run however late it is
_FAILED_ERROR = 1e30  # an infinite error would make NSGA-II's crowding distances NaN


def _constant(done: float) -> float:
    return 1


def _stepped(done: float) -> float:
    return 1 if done < _SLOWER_FROM else _SLOWER_FACTOR


_THESIS_RECIPE = Recipe(
    epochs=PUBLISHED_EPOCHS,
    augment=False,
    learning_rate=1e-3,
    schedule=_constant,
    weight_decay=0,
    dropout=0,
    label_smoothing=0,
)


@dataclass(frozen=True)
class PublishedMethod:
    """The defaults are the thesis's."""

    objectives: int = PUBLISHED_OBJECTIVES
    """Two are the error and the convolutions' multiplications. The third is the count of kernels."""
    population: int = PUBLISHED_POPULATION
    generations: int = PUBLISHED_GENERATIONS
    """The first population does not count as one."""
    epochs: float = _THESIS_RECIPE.epochs

    def __post_init__(self) -> None:
        if self.objectives not in (2, 3):
            raise BadInput("--objectives must be 2 or 3")
        if self.population < 2 or self.generations < 0 or not 0 < self.epochs < math.inf:
            raise BadInput("--population must be at least 2, --generations 0 or more, and --epochs above 0")

    @property
    def trials(self) -> int:
        return self.population * (self.generations + 1)

    @property
    def removes_kernels(self) -> bool:
        return self.objectives == 3

    @property
    def alleles(self) -> list[Kernel | None]:
        """The values that a gene can take. None stands for a kernel that is removed."""
        return [*SHAPES, None] if self.removes_kernels else list(SHAPES)

    def run(self, dispatcher: Dispatcher) -> None:
        epochs = _FINAL_EPOCHS * self.epochs / _THESIS_RECIPE.epochs
        recipe = replace(_THESIS_RECIPE, epochs=epochs, augment=True, schedule=_stepped)
        if chosen := self.run_trials(dispatcher):
            train_finalists(dispatcher, chosen, recipe=recipe)

    def run_trials(self, dispatcher: Dispatcher) -> list[Genome]:
        """Gives the three reference nets, or none if every trial failed."""
        space = dispatcher.space
        metric = dispatcher.metric
        assert isinstance(space, TemplateSpace)
        rng = np.random.default_rng(dispatcher.seed)
        self._evolve(dispatcher, space, rng)
        trials = [each for each in dispatcher.journal.of("trial").values() if not each.failed]
        if not trials:
            return []
        points = [FrontPoint(costs(space.graph(each.genome)).conv_mults, each.figures[metric.key]) for each in trials]
        return [space.shrunk_to_fit(trials[index].genome, rng) for index in reference_points(points, metric).values()]

    def mutate(self, parent: Genome, space: TemplateSpace, rng: Generator, rate: float = MUTATION_RATE) -> Genome:
        """Each gene is drawn afresh with the probability `rate`. A layer keeps at least one kernel."""
        blocks = []
        for block, gene_count in zip(parent.blocks, space.template.channels, strict=True):
            old_genes = [*block.kernels, *[None] * (gene_count - block.width)]
            new_genes = drawn(self.alleles, gene_count, rng)
            is_redrawn = rng.random(gene_count) < rate
            genes = [new_genes[place] if is_redrawn[place] else old_genes[place] for place in range(gene_count)]
            kernels = tuple(gene for gene in genes if gene)
            blocks.append(ConvBlock(kernels or block.kernels[:1]))
        return Genome(tuple(blocks), parent.units)

    def first_population(self, space: TemplateSpace, rng: Generator) -> list[Genome]:
        """They are random, but with three objectives the template and a net of each other shape come first."""
        own_shape = space.template.kernel
        shapes = [own_shape, *sorted(set(SHAPES) - {own_shape})] if self.removes_kernels else []
        genomes = [space.uniform(shape) for shape in shapes[: self.population]]
        while len(genomes) < self.population:
            genomes.append(self.mutate(space.uniform(own_shape), space, rng, rate=1))
        return genomes

    def _evolve(self, dispatcher: Dispatcher, space: TemplateSpace, rng: Generator) -> None:
        """Leaves the trials in the journal. A budget or `--evaluations` ends the evolution early."""
        schedule = dispatcher.schedule
        most_trials = min(schedule.budget.trials or self.trials, self.trials)
        recipe = replace(_THESIS_RECIPE, epochs=self.epochs)
        proposed = 0

        def has_time() -> bool:
            return schedule.seconds_until(_LAST_TRIAL_BEGINS) > 0

        def objectives(genomes: Sequence[Genome]) -> list[Sequence[float]]:
            nonlocal proposed
            numbered = list(enumerate(genomes, proposed))
            proposed += len(genomes)
            for number, genome in numbered:
                dispatcher.wait_for_worker()
                if number < most_trials and (number < _FEWEST_TRIALS or has_time()):
                    dispatcher.submit(number, genome, recipe, schedule.seconds_until(_LAST_TRIAL_ENDS))
            dispatcher.wait_for_all()
            trials = dispatcher.journal.of("trial")
            return [fitness(genome, trials.get(number)) for number, genome in numbered]

        def fitness(genome: Genome, trial: Evaluation | None) -> Sequence[float]:
            all_three = _error(trial, dispatcher.metric), costs(space.graph(genome)).conv_mults, genome.kernel_count
            return all_three[: self.objectives]

        def child_of(parent: Genome) -> Genome:
            return space.repair(self.mutate(parent, space, rng), rng)

        dispatcher.begin("trial", most_trials)
        start = [space.repair(genome, rng) for genome in self.first_population(space, rng)]
        for _ in generations(start, objectives, child_of, rng, self.population):
            trials = dispatcher.journal.of("trial")
            # After a stop, the evolution is replayed until it has caught up with the journal.
            has_caught_up = max(trials) < proposed
            if has_caught_up and (len(trials) >= most_trials or not has_time()):
                return


def _error(trial: Evaluation | None, metric: Metric) -> float:
    """A net that failed, or that there was no time for, is as bad as a net can be."""
    if trial and not trial.failed:
        return metric.error(trial.figures[metric.key])
    return metric.error(0) if metric.form == "share" else _FAILED_ERROR
