"""The default method: short trials teach a surrogate, its best nets train longer, and the best of those in full."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..train.loop import Recipe
from .breeding import Breeder
from .experience import Experience
from .finals import best_recipe, train_finalists
from .genome import Genome
from .journal import Evaluation
from .rounds import Rounds
from .schedule import SEMI_FINALS_END, TRIALS_END
from .spaces import InheritedSpace

_UNSEEN_TRIALS = 4  # a repeatable search breeds without the latest ones, so that no worker waits for them
_CURIOUS, _CAUTIOUS = -1, 1  # standard deviations that are added to the surrogate's loss
_THE_ORIGINAL = -1  # its number among the finalists
_RANDOM_SHARE = 0.3
_SEMI_FINAL_SHARE = 0.2  # of a finalist's epochs, at most


class Halving:
    def __init__(
        self, rounds: Rounds, spends_limit: bool, may_mirror: bool, experience: Experience | None = None
    ) -> None:
        """With `spends_limit` the user has named a size, and most of the work goes to nets just within it."""
        self.rounds, self.space, self.schedule, self.journal = rounds, rounds.space, rounds.schedule, rounds.journal
        self.spends_limit, self.may_mirror, count = spends_limit, may_mirror, self.schedule.finalists
        at_limit = count // 2 if spends_limit else 1
        shares = np.geomspace(1, 0.2 if spends_limit or self.space.ancestor else 0.06, count - at_limit + 1)
        self.ceilings: list[float] = (self.space.limits.max_mults * np.append([1] * (at_limit - 1), shares)).tolist()
        self.breeder = Breeder(self.space, self.ceilings[-1], experience)

    def run(self) -> None:
        if not (self.schedule.timed and self.journal.of("semi-final")):
            self.explore()
        finalists, mirror = self.semi_finals()
        if isinstance(self.space, InheritedSpace) and self.space.allows(self.space.original):
            # The user's net competes as it is, so Ref1 is never worse than that.
            self.rounds.begin("final", len(finalists) + 1)
            self.rounds.submit(_THE_ORIGINAL, self.space.original, None)
            self.rounds.drain()
        train_finalists(self.rounds, finalists, mirror)

    def explore(self) -> None:
        rounds, schedule, known = self.rounds, self.schedule, self.journal.of("trial")
        rounds.begin("trial", schedule.trials)
        # A repeatable search is replayed, and the journal answers for what has been trained.
        first = max(known, default=-1) + 1 if schedule.timed else 0
        proposed, queue = [each.genome for each in known.values()][:first], list[Genome]()
        for number in range(first, schedule.trials):
            rounds.wait_for_worker()
            if number > 1 and schedule.left_until(TRIALS_END) < schedule.trial_seconds / 2:
                break
            queue = queue or self.proposals(number, proposed)
            proposed.append(queue.pop(0))
            rounds.submit(number, proposed[-1], self._trial_recipe())
            if schedule.timed and not any(each.epochs for each in self.journal.evaluations):
                rounds.drain()
        rounds.drain()

    def proposals(self, number: int, proposed: Sequence[Genome]) -> list[Genome]:
        schedule, rng = self.schedule, self.rng(0, number)
        ceilings = [
            self.ceiling(rng) if number + place else self.ceilings[0] for place in range(schedule.trials_per_batch)
        ]
        if not schedule.timed:
            self.rounds.drain(below=number - _UNSEEN_TRIALS)
        seen = [each for each in self.trials if schedule.timed or each.number < number - _UNSEEN_TRIALS]
        is_early = number < _RANDOM_SHARE * schedule.trials or len(seen) < _UNSEEN_TRIALS
        # Experience goes first. Random nets follow if there is time, for data that it does not suit.
        if is_early and (number >= schedule.trials_per_batch or not self.breeder.experience):
            return [self.space.placed(self.space.random(rng, ceiling), rng) for ceiling in ceilings]
        return self.breeder.bred(seen, ceilings, proposed, _CURIOUS, rng)

    def semi_finals(self) -> tuple[list[Genome], bool]:
        """Gives the finalists, and whether they train on mirrored images too."""
        top, cheaper = self.ceilings[0], [ceiling for ceiling in self.ceilings if ceiling < self.ceilings[0]]
        count, places = self.schedule.semi_finalists, len(self.ceilings) - len(cheaper)
        if self.schedule.timed and count <= places:  # all would go through, so the finals had better have the time
            return self.shortlist(self.ceilings), False
        mirrors = self.may_mirror and count > 2
        chosen = self.shortlist([*[top] * (count - mirrors), *cheaper])
        recipe = best_recipe(self.space, _SEMI_FINAL_SHARE * self.schedule.finalist_epochs)
        entries = [(genome, recipe) for genome in chosen[: count - mirrors]]
        # Only validation can tell whether a mirrored image keeps its class: one net trains both ways.
        entries[1:1] = [(chosen[0], replace(recipe, mirror=True))] * mirrors
        self.rounds.begin("semi-final", count)
        self.rounds.in_turns(entries, SEMI_FINALS_END)
        results = self.journal.of("semi-final")
        mirror = mirrors and _is_clearly_better(results[1], results[0])
        ranked = sorted(
            (each for each in results.values() if not (mirrors and each.number == 1)), key=lambda each: each.loss
        )
        best = [each.genome for each in ranked[:places]]
        return best + chosen[count - mirrors :], mirror

    def shortlist(self, ceilings: Sequence[float]) -> list[Genome]:
        """The best trial as it was measured, and then what the surrogate predicts to be best."""
        measured = min(self.trials, key=lambda each: each.loss).genome
        predicted = self.breeder.bred(self.trials, ceilings[1:], [measured], _CAUTIOUS, self.rng(1, 0))
        return [measured, *predicted]

    def ceiling(self, rng: Generator) -> float:
        at_limit = rng.random() < (0.65 if self.spends_limit else 0.3)
        return self.ceilings[0] * (self.ceilings[-1] / self.ceilings[0]) ** (0 if at_limit else rng.random())

    def rng(self, *place: int) -> Generator:
        """Each choice has its own stream, so that it comes out the same after a stop."""
        return np.random.default_rng([self.rounds.seed, *place])

    @property
    def trials(self) -> list[Evaluation]:
        return list(self.journal.of("trial").values())

    def _trial_recipe(self) -> Recipe:
        """Every trial sees equally many images: as many as the first, at the limit, managed in a trial's time."""
        schedule, first = self.schedule, next((each.epochs for each in self.trials if each.epochs), None)
        epochs = first if schedule.timed and first else schedule.trial_epochs
        seconds = schedule.trial_seconds * (3 if first else 1) if schedule.timed else math.inf
        return replace(best_recipe(self.space, min(epochs, schedule.trial_epochs)), seconds=seconds, augment=False)


def _is_clearly_better(one: Evaluation, other: Evaluation) -> bool:
    """And not because the other failed or was cut short."""
    return other.epochs > 0.8 * one.epochs and one.loss < 0.99 * other.loss and one.accuracy >= other.accuracy
