"""The kernel search: short trials feed a surrogate, NSGA-II runs on that, and its best nets are fully trained."""

import math
import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..core.boards import Board
from ..core.costs import costs
from ..core.errors import BadInput, DoesNotFit
from ..core.model import Model
from ..core.progress import Progress, silent
from ..train.dataset import Dataset
from ..train.loop import Recipe
from ..train.templates import template_named
from .front import Point, reference_points
from .genome import Genome, Space
from .nsga import POPULATION, predicted_front
from .schedule import Schedule
from .surrogate import Surrogate
from .workers import Finalist, Trial, finish, try_out, worker_count, worker_pool

DEFAULT_BUDGET = 30 * 60
SHORTEST_BUDGET = 20
_CHEAPEST_FINALIST = 0.5  # of the best one's multiplications
_FEWEST_FINALIST_EPOCHS = 0.5
_TRYING = "Trying candidates"
_SEED_SHAPES = ([(1, 3), (3, 1), (1, 1)], [(1, 3), (3, 1)], [(3, 3)])
_SEED_WIDTHS = ((1, 0.5), (0.75, 0.7), (0.5, 1), (1, 1))  # of all layers, and again of the dense ones


@dataclass(frozen=True)
class SearchResult:
    trials: list[Trial]
    finalists: list[Finalist]
    references: dict[str, Model]
    """`ref1`, `ref2` and `ref3`; two of them may be the same net."""


def evolve(
    dataset: Dataset,
    *,
    net: str = "lenet",
    budget: float = DEFAULT_BUDGET,
    evaluations: int | None = None,
    max_mults: float = math.inf,
    board: Board | None = None,
    seed: int = 0,
    started: float | None = None,
    progress: Progress = silent,
) -> SearchResult:
    """`budget` is in seconds from `started`, a `time.monotonic()`. `evaluations` replaces it, repeatably."""
    if evaluations is None and not budget >= SHORTEST_BUDGET:
        raise BadInput(f"--budget is too short to train anything; give at least {SHORTEST_BUDGET}s")
    if evaluations is not None and evaluations < 2:
        raise BadInput("--evaluations must be at least 2")
    space = Space(template_named(net), dataset.shape, len(dataset.classes), max_mults, board)
    if board and not space.fits(space.smallest):
        raise DoesNotFit(
            f"no {net} for images of {dataset.shape} fits {board.name}; use a shallower --net or a larger board"
        )
    images = len(dataset.train.labels)
    if evaluations is None:
        schedule = Schedule.for_budget(budget, worker_count(dataset), images, started or time.monotonic())
    else:
        schedule = Schedule(math.inf, evaluations, worker_count(dataset), images)
    with worker_pool(dataset, schedule.workers) as pool:
        search = _Search(space, schedule, pool, np.random.default_rng(seed), seed, progress)
        search.explore()
        finalists = search.train_finalists()
    points = [Point(costs(each.model.network.graph).mults, each.model.origin.validation_accuracy) for each in finalists]
    references = {name: finalists[index].model for name, index in reference_points(points).items()}
    return SearchResult(search.trials, finalists, references)


class _Search:
    def __init__(
        self, space: Space, schedule: Schedule, pool: Executor, rng: Generator, seed: int, progress: Progress
    ) -> None:
        self.space, self.schedule, self.pool = space, schedule, pool
        self.rng, self.seed, self.progress = rng, seed, progress
        self.genomes: list[Genome] = []
        self.trials: list[Trial] = []

    def explore(self) -> None:
        schedule = self.schedule
        self.progress(_TRYING, 0)
        queue = self._first_population()
        # Every trial sees equally many images: as many as a typical net manages in a trial's time.
        by_cost = sorted(queue, key=self._mults)
        typical = self.space.graph(by_cost[len(by_cost) // 2])
        recipe = Recipe(schedule.trial_epochs, schedule.trial_seconds, augment=False)
        if schedule.timed:
            epochs = self.pool.submit(try_out, typical, recipe, self.seed).result().epochs
            recipe = Recipe(epochs, 3 * schedule.trial_seconds, augment=False)
        while self._wants_trials(len(self.trials)):
            count = min(schedule.trials_per_round, schedule.trials - len(self.trials))
            queue = queue or self._promising(count)
            self._try_round(queue[:count], recipe)
            queue = queue[count:]

    def _wants_trials(self, started: int) -> bool:
        return started < 2 or self.schedule.trials_done(started) < 1

    def _try_round(self, genomes: list[Genome], recipe: Recipe) -> None:
        """A trial is handed out only when a worker is free, so that none is left queued when the time is up."""
        futures: list[Future[Trial]] = []
        for genome in genomes:
            if len(running := [future for future in futures if not future.done()]) >= self.schedule.workers:
                wait(running, return_when=FIRST_COMPLETED)
            started = len(self.trials) + len(futures)
            if not self._wants_trials(started):
                break
            self.progress(_TRYING, self.schedule.trials_done(started))
            futures.append(self.pool.submit(try_out, self.space.graph(genome), recipe, self.seed))
        self.genomes += genomes[: len(futures)]
        self.trials += [future.result() for future in futures]

    def train_finalists(self) -> list[Finalist]:
        """The net predicted to be best, and cheaper ones down the predicted front."""
        front, schedule = self._front(generations=40, caution=1), self.schedule
        front, graphs = [genome for genome in front if self.space.fits(genome)] or [self.space.smallest], []
        for target in self._mults(front[-1]) * np.geomspace(1, _CHEAPEST_FINALIST, schedule.finalists)[: len(front)]:
            distances = [abs(math.log(self._mults(genome) / target)) for genome in front]
            graphs.append(self.space.graph(front.pop(int(np.argmin(distances)))))
        finalists: list[Finalist] = []
        while waiting := graphs[len(finalists) :]:
            recipe = Recipe(schedule.finalist_epochs, schedule.finalist_seconds(len(waiting)))
            futures = [self.pool.submit(finish, graph, recipe, self.seed) for graph in waiting[: schedule.workers]]
            began = time.monotonic()
            while wait(futures, timeout=1).not_done:
                running = min(1, (time.monotonic() - began) / recipe.seconds) * len(futures)
                self.progress("Training the finalists", (len(finalists) + running) / len(graphs))
            finalists += [future.result() for future in futures]
        if max(finalist.epochs for finalist in finalists) < _FEWEST_FINALIST_EPOCHS:
            raise BadInput("--budget is too short to train these networks; raise it, or lower --max-mults")
        return finalists

    def _first_population(self) -> list[Genome]:
        """Narrowed templates in the shapes that the thesis's fronts favour, and random nets between them."""
        own, count = [self.space.template.kernel], min(POPULATION, self.schedule.trials // 2 + 1)
        seeds = [([(3, 3)], later, *widths) for widths in _SEED_WIDTHS for later in _SEED_SHAPES] + [(own, own, 1, 1)]
        genomes = [self.space.narrowed(*seed) for seed in seeds[: math.ceil(0.6 * count)]]
        for place in range(count - len(genomes)):
            genomes.insert(2 * place + 1, self.space.random(self.rng))
        return [self.space.repair(genome, self.rng) for genome in genomes]

    def _promising(self, count: int) -> list[Genome]:
        """Untried nets from the predicted front, mostly from its accurate end."""
        front, tried = self._front(generations=12, caution=-1), {genome.tobytes() for genome in self.genomes}
        costliest = self._mults(front[-1])
        fresh = [genome for genome in front if genome.tobytes() not in tried]
        order = np.argsort([-self.rng.random() * self._mults(genome) / costliest for genome in fresh])
        chosen = [fresh[index] for index in order[:count]]
        return chosen + [self.space.repair(self.space.random(self.rng), self.rng) for _ in range(count - len(chosen))]

    def _front(self, generations: int, caution: float) -> list[Genome]:
        losses = np.array([trial.loss for trial in self.trials])
        guessing = math.log(self.space.classes)  # a diverged trial scores no better than this
        surrogate = Surrogate([trial.graph for trial in self.trials], np.fmin(losses, 2 * guessing).tolist())
        return predicted_front(self.space, surrogate, self.genomes, self.rng, generations=generations, caution=caution)

    def _mults(self, genome: Genome) -> int:
        return costs(self.space.graph(genome)).mults
