"""How a search divides its budget among the rounds that `halving.py` describes."""

import math
import time
from dataclasses import dataclass, field

from ..core.defaults import SEARCH_SECONDS
from ..core.errors import BadInput
from ..train.loop import default_epochs, training_device

SHORTEST_BUDGET = 20

# Each round is planned to end at this share of the budget. The finals have the rest, and any time that is left unused.
# Trials can run over: their end only stops new ones from starting, and the first two start however late it is.
TRIALS_END = 0.25
SEMI_FINALS_END = 0.4
TEACHERS_END = 0.58

_TRIALS_PER_ROOT_SECOND = 3.6  # it gives about 110 trials in half an hour on two cores
_FEWEST_TRIALS_PER_WORKER = 6
_MOST_TRIALS_PER_WORKER = 80
_MOST_TRIALS = 600  # fitting the surrogate takes time in the cube of their number
_TRAINING_SHARE_OF_A_TRIAL = 0.9  # the rest of its time goes to validation
_MOST_TRIAL_EPOCHS = 4
_MOST_TRIAL_EPOCHS_FOR_VALUES = 30
_MOST_TRIAL_EPOCHS_OF_A_TRANSFER_SET = 2
_UNTIMED_TRIAL_SAMPLES = 60_000
_TRIALS_PER_BATCH = 8

_SIGNALS_IN_AN_EPOCH = 8000
_MOST_REPEATS = 16
_MOST_UNTIMED_REPEATS = 2

_TRIALS_PER_SEMI_FINALIST = 5
_USUAL_SEMI_FINALISTS = 8
_FEWEST_SEMI_FINALISTS = 2
_MOST_SEMI_FINALISTS = 24

_USUAL_FINALISTS = 4
_MOST_FINALISTS = 12
_MOST_FINALIST_EPOCHS = 150
_MOST_UNTIMED_FINALIST_EPOCHS = 50
_UNTIMED_FINALIST_EPOCHS_OF_A_TRANSFER_SET = 10
_FEWEST_USEFUL_EPOCHS = 8
_SHARE_OF_ONE_FINALIST = 1 / 3  # of the budget, since the finals take two turns on two cores
_MULTS_PER_SECOND = {"cpu": 5e9, "cuda": 2e11}  # an estimate for one worker's training, counting the forward pass


@dataclass(frozen=True)
class Budget:
    """What a search may spend: a time, or else a number of trials."""

    seconds: float = SEARCH_SECONDS
    """If this is infinite, nothing depends on the clock or the workers, so the search repeats exactly."""
    trials: int | None = None
    """What `--evaluations` gives. The later rounds' trainings come on top."""
    started: float = field(default_factory=time.monotonic)
    """The `time.monotonic()` from which the seconds count."""

    @classmethod
    def from_options(cls, seconds: float | None, evaluations: int | None, is_published: bool = False) -> Budget:
        """`--evaluations` overrides `--budget`. The published method has no limit unless the user gives one."""
        if evaluations is not None and evaluations < 2:
            raise BadInput("--evaluations must be at least 2")
        if evaluations is not None or (seconds is None and is_published):
            return cls(math.inf, evaluations)
        if seconds is not None and not SHORTEST_BUDGET <= seconds < math.inf:
            raise BadInput(f"--budget is too short to train anything; give at least {SHORTEST_BUDGET}s")
        return cls(seconds or SEARCH_SECONDS)


@dataclass(frozen=True)
class Schedule:
    """How many nets each round trains, and for how long."""

    budget: Budget
    workers: int
    training_samples: int
    setup_seconds: float = 0
    """The time that went by before the first trial. The rounds' shares are of the rest."""
    fits_values: bool = False
    """Such a net takes few and large steps on small data, and so needs more epochs to show its worth."""
    has_transfer_set: bool = False
    """Whether a teacher has made up the training samples. One epoch of them is then like dozens of the real ones."""
    is_signal: bool = False

    @property
    def timed(self) -> bool:
        return math.isfinite(self.budget.seconds)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.budget.started

    def seconds_until(self, share: float) -> float:
        """The time that is left until this share of the budget is spent."""
        return self.setup_seconds + self._seconds_in(share) - self.elapsed

    @property
    def trials(self) -> int:
        """The count grows with the root of the time, so more time buys both more trials and longer ones."""
        if self.budget.trials:
            return self.budget.trials
        count = round(_TRIALS_PER_ROOT_SECOND * math.sqrt(self._seconds_in(TRIALS_END) * self.workers))
        count = max(count, _FEWEST_TRIALS_PER_WORKER * self.workers)
        return min(count, _MOST_TRIALS_PER_WORKER * self.workers, _MOST_TRIALS)

    @property
    def trials_per_batch(self) -> int:
        """How many nets are proposed from one fit of the surrogate."""
        return max(_TRIALS_PER_BATCH, self.workers) if self.timed else _TRIALS_PER_BATCH

    @property
    def trial_seconds(self) -> float:
        """However many workers there are, each has time for several trials in a row."""
        trials_per_worker = max(self.trials / self.workers, _FEWEST_TRIALS_PER_WORKER)
        return _TRAINING_SHARE_OF_A_TRIAL * self._seconds_in(TRIALS_END) / trials_per_worker

    @property
    def most_trial_epochs(self) -> float:
        most = _MOST_TRIAL_EPOCHS_FOR_VALUES if self.fits_values else _MOST_TRIAL_EPOCHS
        if self.has_transfer_set:
            most = _MOST_TRIAL_EPOCHS_OF_A_TRANSFER_SET
        most *= self._repeats
        return most if self.timed else min(_UNTIMED_TRIAL_SAMPLES / self.training_samples, most)

    @property
    def semi_finalists(self) -> int:
        """In a timed search they fill whole turns of the workers, so that no worker idles."""
        most = _USUAL_SEMI_FINALISTS
        if self.timed:
            most = max(most, min(self.workers, _MOST_SEMI_FINALISTS))
        count = min(self.trials // _TRIALS_PER_SEMI_FINALIST, most)
        if self.timed and count > self.workers:
            count -= count % self.workers
        return max(_FEWEST_SEMI_FINALISTS, count)

    @property
    def finalists(self) -> int:
        return min(max(_USUAL_FINALISTS, self.workers), _MOST_FINALISTS) if self.timed else _USUAL_FINALISTS

    @property
    def most_finalist_epochs(self) -> float:
        """Small datasets stop here, long before the budget is spent."""
        if self.timed:
            return _MOST_FINALIST_EPOCHS * self._repeats
        if self.has_transfer_set:
            return _UNTIMED_FINALIST_EPOCHS_OF_A_TRANSFER_SET
        return min(_MOST_UNTIMED_FINALIST_EPOCHS, default_epochs(self.training_samples)) * self._repeats

    @property
    def affordable_mults(self) -> float:
        """A larger net would hardly be trained by the end. An untimed search must not depend on the machine."""
        seconds = self.budget.seconds if self.timed else SEARCH_SECONDS
        device = training_device().type if self.timed else "cpu"
        finalist_mults = _SHARE_OF_ONE_FINALIST * seconds * _MULTS_PER_SECOND[device]
        return finalist_mults / (_FEWEST_USEFUL_EPOCHS * self.training_samples)

    @property
    def _repeats(self) -> float:
        """A few hundred signals make an epoch of a few steps, and a net needs hundreds to find a pattern in them."""
        if not self.is_signal or self.fits_values:
            return 1
        most = _MOST_REPEATS if self.timed else _MOST_UNTIMED_REPEATS
        return min(most, max(1, _SIGNALS_IN_AN_EPOCH / self.training_samples))

    def _seconds_in(self, share: float) -> float:
        return share * (self.budget.seconds - self.setup_seconds)
