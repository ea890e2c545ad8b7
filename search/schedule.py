"""How a search spends its time: a quarter on short trials, the rest on a few finalists."""

import math
import time
from dataclasses import dataclass, field

from ..train.loop import default_epochs

_TRIAL_SHARE = 0.25
_TRIALS_PER_CORE_MINUTE = 1
_FEWEST_TRIALS = 40
_TRIAL_IMAGES_WITHOUT_BUDGET = 30_000
_MOST_TRIAL_EPOCHS = 4


@dataclass(frozen=True)
class Schedule:
    """With infinite `seconds`, nothing depends on the clock or the cores, so a search repeats exactly."""

    seconds: float
    trials: int
    workers: int
    training_images: int
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def for_budget(cls, seconds: float, workers: int, training_images: int, started: float) -> "Schedule":
        trials = max(_FEWEST_TRIALS, round(_TRIALS_PER_CORE_MINUTE * workers * seconds / 60))
        return cls(seconds, min(trials, 400), workers, training_images, started)

    @property
    def timed(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def trials_per_round(self) -> int:
        return max(8, self.workers) if self.timed else 8

    @property
    def trial_seconds(self) -> float:
        return _TRIAL_SHARE * self.seconds * self.workers / self.trials

    @property
    def trial_epochs(self) -> float:
        most = math.inf if self.timed else _TRIAL_IMAGES_WITHOUT_BUDGET / self.training_images
        return min(most, _MOST_TRIAL_EPOCHS)

    def trials_done(self, count: int) -> float:
        return max(count / self.trials, self.elapsed / (_TRIAL_SHARE * self.seconds))

    @property
    def finalists(self) -> int:
        return min(max(4, self.workers), 12) if self.timed else 4

    @property
    def finalist_epochs(self) -> float:
        """Small datasets stop here, long before the budget is spent."""
        return 100 if self.timed else default_epochs(self.training_images)

    def finalist_seconds(self, waiting: int) -> float:
        turns = math.ceil(waiting / self.workers)
        return max(0.01, 0.98 * (self.seconds - self.elapsed) / turns - 1)
