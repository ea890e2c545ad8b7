"""Settles what a search's nets read, before its first trial: a table or a signal, which sound front end, and how
training varies the samples.

One plain net trains briefly on each candidate. They come from the simplest or cheapest up, and one takes the place of
the best so far only if its validation loss is clearly lower.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..core.encoding import Sound
from ..core.layers import Shape
from ..core.system.progress import Progress
from ..core.system.tuning import one_thread
from ..data.dataset import Dataset
from ..train.batches import training_batch_size
from ..train.inference import float_scores
from ..train.loop import Diverged, fit
from .finals import best_recipe
from .genome import ConvBlock, Genome
from .job import warm_up
from .journal import Journal
from .settings import SearchSettings
from .spaces import Limits, OpenSpace

_SHARE_OF_BUDGET = 0.2
_LONGEST_SHARE_OF_BUDGET = 0.22  # starting up and working out features take time too
_MOST_STEPS = 1000
_UNTIMED_STEPS = 300
_MOST_MULTS = 150_000
_CLEARLY_LOWER_LOSS = 0.95
_LOWER_LOSS_OF_SOUND = 0.85  # its later candidates cost more, or prepare less for a live microphone
_LOWER_LOSS_OF_VALUES = 0.7  # a table's nets get bins and a teacher, which the plain net lacks
_OVERTIME = 2  # a slow candidate may take this many times its share to reach the first one's steps

_WIDTH = 12
_GROWTH = 1.3
_FEWEST_BLOCKS = 3
_STEPS_LEFT_TO_AVERAGE = 32
_LONG_SIGNAL = 512  # in steps; it is quartered by each block


def chosen_reading(dataset: Dataset, settings: SearchSettings, journal: Journal, progress: Progress) -> Dataset:
    """A search that carries on keeps its choices. The user's own net or template settles the input."""
    is_open = not (settings.ancestor or settings.template or settings.method)
    first = replace(dataset, other_readings=())
    if not is_open or not (dataset.other_readings or dataset.augmentations):
        return first
    readings = [lambda: first, *dataset.other_readings]
    # Where rows may be a signal, the augmentations that would then be tried need their time too.
    count = len(dataset.other_readings) + len(dataset.augmentations or readings[-1]().augmentations or [None])
    judge = _Judge(settings, _SHARE_OF_BUDGET * settings.budget.seconds / count, progress)
    chosen = readings[journal.decided("reading", lambda: judge.best((read() for read in readings), fewest=2))]()
    if variants := [replace(chosen, augmentation=each) for each in chosen.augmentations]:
        chosen = variants[journal.decided("augmentation", lambda: judge.best(variants, fewest=1))]
    progress(f"Chose {_title(chosen)}")
    return chosen


@dataclass
class _Judge:
    settings: SearchSettings
    seconds: float
    """The time for one training. It is infinite in an untimed search."""
    progress: Progress

    def __post_init__(self) -> None:
        self._steps: float | None = None if math.isfinite(self.seconds) else _UNTIMED_STEPS
        self._losses: dict[str, float] = {}
        self._deadline = time.monotonic() + _LONGEST_SHARE_OF_BUDGET * self.settings.budget.seconds

    def best(self, candidates: Iterable[Dataset], fewest: int) -> int:
        """Past the first `fewest`, candidates go untried once the time is up."""
        best, to_beat = 0, math.inf
        for index, candidate in enumerate(candidates):
            loss = self._loss(candidate)
            if loss < to_beat:
                best = index
                to_beat = loss * _margin(candidate)
            if index + 1 >= fewest and time.monotonic() > self._deadline:
                break
        return best

    def _loss(self, dataset: Dataset) -> float:
        title = _title(dataset)
        if title not in self._losses:
            self.progress(f"Trying {title}")
            with one_thread():
                self._losses[title] = self._trained_loss(dataset)
        return self._losses[title]

    def _trained_loss(self, dataset: Dataset) -> float:
        """Every candidate gets as many steps as the first one managed."""
        space = OpenSpace(dataset.shape, dataset.task.width, Limits())
        if space.mults(space.smallest) > self.settings.limits.max_mults:
            return math.inf
        mults = min(self.settings.limits.max_mults, _MOST_MULTS)
        genome = space.sized(_plain_net(dataset.shape), mults, np.random.default_rng(0))
        recipe = best_recipe(space, epochs=0)
        epochs_per_step = training_batch_size(recipe.batch, dataset) / len(dataset.train.targets)
        seconds = self.seconds if self._steps is None else _OVERTIME * self.seconds
        recipe = replace(recipe, epochs=(self._steps or _MOST_STEPS) * epochs_per_step, seconds=seconds)
        if not self._losses:
            warm_up()
        try:
            trained = fit(space.graph(genome), dataset, recipe, seed=self.settings.seed)
        except Diverged:
            return math.inf
        self._steps = self._steps or trained.epochs / epochs_per_step
        inputs, targets = dataset.validation
        return dataset.task.validation_loss(float_scores(trained.network, inputs), targets)


def _margin(dataset: Dataset) -> float:
    """The share of this candidate's loss that another must stay below."""
    if dataset.task.fits_values:
        return _LOWER_LOSS_OF_VALUES
    return _LOWER_LOSS_OF_SOUND if isinstance(dataset.encoding, Sound) else _CLEARLY_LOWER_LOSS


def _plain_net(shape: Shape) -> Genome:
    """One hidden layer for a table. For a signal, convolutions that each halve it, and their average."""
    if shape.pixels == 1:
        return Genome((), (_WIDTH,))
    blocks: list[ConvBlock] = []
    steps = shape.width
    kernel = (1, 5) if steps > _STEPS_LEFT_TO_AVERAGE else (1, 3)
    while len(blocks) < _FEWEST_BLOCKS or steps > _STEPS_LEFT_TO_AVERAGE:
        pools = steps > _LONG_SIGNAL
        blocks.append(ConvBlock((kernel,) * round(_WIDTH * _GROWTH ** len(blocks)), stride=True, pool=pools))
        steps //= 4 if pools else 2
    return Genome(tuple(blocks), (), average=True)


def _title(dataset: Dataset) -> str:
    title = "the rows as a table" if dataset.shape.pixels == 1 else "the samples as signals"
    if isinstance(dataset.encoding, Sound):
        sizes = dataset.encoding.front_end
        title = f"{sizes.bands} bands of frames of {sizes.frame_length} samples, one every {sizes.frame_step}"
    if dataset.augmentations:
        title += f", with {(dataset.augmentation or dataset.augmentations[0]).title}"
    return title
