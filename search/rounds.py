"""Hands trainings to the workers, and keeps their results and the user up to date."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..core.network import FloatNetwork
from ..core.system.progress import DETAIL, Progress
from ..train.loop import Recipe
from .front import Point, front
from .genome import Genome
from .journal import Evaluation, Journal, Round
from .schedule import Schedule
from .spaces import Space
from .training import Job
from .workers import Workers

_TITLES = {
    "trial": "Trying candidates",
    "semi-final": "Training the semi-finalists",
    "teacher": "Training the teachers",
    "final": "Training the finalists",
}
_POINTS_SHOWN = 4


class Rounds:
    """A job whose result the journal already holds is not run again."""

    def __init__(
        self, space: Space, schedule: Schedule, workers: Workers, journal: Journal, seed: int, progress: Progress
    ) -> None:
        self.space, self.schedule, self.journal, self.seed = space, schedule, journal, seed
        self._workers, self._progress, self._mults = workers, progress, cache(space.mults)
        self._running: dict[Future[Evaluation], Job] = {}
        self.teacher: FloatNetwork | NDArray[np.floating] | None = space.ancestor and space.ancestor.network
        self.begin("trial", 1)

    def begin(self, round: Round, planned: int) -> None:
        self._round: Round = round
        self._planned, self._began = planned, (time.monotonic(), len(self.journal.of(round)))

    def submit(self, number: int, genome: Genome, recipe: Recipe | None, seconds_left: float = math.inf) -> None:
        """Only once a worker is free, so that nothing is left queued when the time is up."""
        if number in self.journal.of(self._round):
            return
        deadline, space = time.time() + seconds_left, self.space
        recipe = recipe and replace(recipe, seconds=min(recipe.seconds, seconds_left))
        self.wait_for_worker()
        start = space.start(genome) if recipe else space.ancestor
        graph = start.network.graph if start else space.graph(genome)
        job = Job(self._round, number, genome, graph, recipe, self.seed, space.limits, start, self.teacher, deadline)
        self._running[self._workers.submit(job)] = job

    def in_turns(self, entries: Sequence[tuple[Genome, Recipe]], end: float, overhead: float = 0) -> None:
        """Shares the time until `end` of the budget. A cheaper net gets less; `overhead` follows each training."""
        waiting = [
            (number, *entry) for number, entry in enumerate(entries) if number not in self.journal.of(self._round)
        ]
        while waiting:
            self.wait_for_worker()
            size = max(1, self._workers.count())
            turns = [waiting[first : first + size] for first in range(0, len(waiting), size)]
            weights = [max(self._mults(genome) for _, genome, _ in turn) ** 0.5 for turn in turns]
            seconds = (self.schedule.left_until(end) - len(turns) * overhead) * weights[0] / sum(weights)
            for number, genome, recipe in turns[0]:
                self.submit(number, genome, recipe, seconds)
            waiting = waiting[size:]
            if self.schedule.timed:
                self.drain()
        self.drain()

    def wait_for_worker(self) -> None:
        self._wait_until(lambda: len(self._running) < self._workers.count())

    def drain(self, below: float = math.inf) -> None:
        self._wait_until(lambda: all(job.number >= below for job in self._running.values()))

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            self._progress(*self._state())
            if not (self._workers.count() and self._running):
                time.sleep(0.2)
            for future in wait(self._running, 1, FIRST_COMPLETED).done:
                job = self._running.pop(future)
                try:
                    found = future.result()
                except self._workers.lost:
                    found = job.failed()
                self.journal.add(replace(found, seconds=round(self.schedule.elapsed, 2)))

    def _state(self) -> tuple[str, float]:
        schedule, count, (began, before) = self.schedule, len(self.journal.of(self._round)), self._began
        parts, done = [_TITLES[self._round]], count / self._planned
        if schedule.timed:
            parts.append(f"at most {_clock(schedule.left_until(1))} left")
            done = schedule.elapsed / schedule.seconds
        elif count > before:
            parts.append(
                f"about {_clock((time.monotonic() - began) / (count - before) * (self._planned - count))} left of this"
            )
        points = [
            Point(self._mults(each.genome), each.accuracy)
            for each in self.journal.evaluations
            if each.accuracy and each.round != "teacher"
        ]
        if best := [points[index] for index in front(points)]:
            shown = best[:: -math.ceil(len(best) / _POINTS_SHOWN)][::-1]
            parts.append("front: " + ", ".join(f"{accuracy:.1%} at {mults / 1000:,.0f}k" for mults, accuracy in shown))
        return DETAIL.join(parts), min(1, done)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}:{rest:02}"
