"""How a search spends its time: on many short trials, a few semi-finalists and the finalists."""

import math
import time
from dataclasses import dataclass, field

from ..train.loop import default_epochs, training_device

TRIALS_END = 0.25
SEMI_FINALS_END = 0.4
TEACHERS_END = 0.58
_FEWEST_TRIALS_PER_WORKER, _MOST_TRIALS_PER_WORKER = 6, 80
_TRIAL_IMAGES_WITHOUT_BUDGET = 60_000
_MOST_TRIAL_EPOCHS = 4
_MOST_FINALIST_EPOCHS = 150
_MOST_EPOCHS_WITHOUT_BUDGET = 50
_MULTS_PER_SECOND = {"cpu": 5e9, "cuda": 2e11}  # of the forward pass, while training; an estimate
_FEWEST_USEFUL_EPOCHS = 8


@dataclass(frozen=True)
class Schedule:
    """With infinite `seconds`, nothing depends on the clock or the workers, so a search repeats exactly."""

    seconds: float
    evaluations: int | None
    workers: int
    training_images: int
    started: float = field(default_factory=time.monotonic)
    setup: float = 0
    """The seconds that went by before the first trial. Shares are of the rest."""

    @property
    def timed(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def left_until(self, share: float) -> float:
        return self.setup + share * (self.seconds - self.setup) - self.elapsed

    @property
    def trials(self) -> int:
        """More time buys both more trials and longer ones."""
        if self.evaluations:
            return self.evaluations
        count = round(3.6 * math.sqrt(TRIALS_END * (self.seconds - self.setup) * self.workers))
        return min(max(count, _FEWEST_TRIALS_PER_WORKER * self.workers), _MOST_TRIALS_PER_WORKER * self.workers, 600)

    @property
    def trials_per_batch(self) -> int:
        return max(8, self.workers) if self.timed else 8

    @property
    def trial_seconds(self) -> float:
        """However many workers there are, each has time for several trials in a row."""
        return (
            0.9
            * TRIALS_END
            * (self.seconds - self.setup)
            * min(self.workers / self.trials, 1 / _FEWEST_TRIALS_PER_WORKER)
        )

    @property
    def trial_epochs(self) -> float:
        return min(math.inf if self.timed else _TRIAL_IMAGES_WITHOUT_BUDGET / self.training_images, _MOST_TRIAL_EPOCHS)

    @property
    def semi_finalists(self) -> int:
        """Whole turns of the workers, but never more than a fifth of the trials."""
        count = min(self.trials // 5, max(8, min(self.workers, 24)) if self.timed else 8)
        return max(2, count - count % self.workers if self.timed and count > self.workers else count)

    @property
    def finalists(self) -> int:
        return min(max(4, self.workers), 12) if self.timed else 4

    @property
    def finalist_epochs(self) -> float:
        """Small datasets stop here, long before the budget is spent."""
        return (
            _MOST_FINALIST_EPOCHS
            if self.timed
            else min(_MOST_EPOCHS_WITHOUT_BUDGET, default_epochs(self.training_images))
        )

    @property
    def affordable_mults(self) -> float:
        """A larger net would hardly be trained by the end."""
        seconds, device = (self.seconds, training_device().type) if self.timed else (1800, "cpu")
        return seconds / 3 * _MULTS_PER_SECOND[device] / (_FEWEST_USEFUL_EPOCHS * self.training_images)
