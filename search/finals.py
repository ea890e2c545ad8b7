"""The full training of the few nets that a search has settled on."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..train.loop import Recipe
from .genome import Genome
from .rounds import Rounds
from .schedule import TEACHERS_END
from .spaces import Space

_INHERITED_LEARNING_RATE = 5e-3
_QUANTISED_MULTS_PER_SECOND = 4e5
_SECONDS_TO_QUANTISE = 1
_SECONDS_TO_REPORT = 2
_LONG_TRAINING_BATCH = 256  # halves what Python costs, which is half of a small net's step
_TEACHER_WIDTH = 2.3
_TEACHER_EPOCHS = 30
_EPOCHS_WORTH_TEACHERS = 50
_IMAGES_FOR_TEACHERS = range(5000, 1_000_000)


def best_recipe(space: Space, epochs: float) -> Recipe:
    if space.ancestor:
        return Recipe(epochs, muon=True, learning_rate=_INHERITED_LEARNING_RATE, weight_decay=0.02, label_smoothing=0)
    return Recipe(epochs, muon=True, weight_decay=0.06)


def train_finalists(
    rounds: Rounds, genomes: Sequence[Genome], mirror: bool = False, recipe: Recipe | None = None
) -> None:
    """By default with the best recipe, and from teachers if there is time to spare for them."""
    space, schedule, genomes = rounds.space, rounds.schedule, list(dict.fromkeys(genomes))
    if recipe is None:
        recipe = replace(best_recipe(space, schedule.finalist_epochs), mirror=mirror)
        if rounds.journal.as_at_start("distils", _has_time_for_teachers(rounds)):
            rounds.teacher = _teachers_scores(rounds, genomes, mirror)
            recipe = replace(recipe, temperature=3, teacher_weight=20, batch=_LONG_TRAINING_BATCH)
    rounds.begin("final", len(genomes))
    end = 1 - min(0.15, _SECONDS_TO_REPORT / schedule.seconds)
    rounds.in_turns([(genome, recipe) for genome in genomes], end, _overhead(rounds, genomes))


def _has_time_for_teachers(rounds: Rounds) -> bool:
    """Past a few dozen epochs a net on its own gains little, or overfits. A few images are learnt by heart."""
    schedule, speeds = rounds.schedule, [each.epochs_per_second for each in rounds.journal.of("semi-final").values()]
    if rounds.space.ancestor or not speeds or schedule.training_images not in _IMAGES_FOR_TEACHERS:
        return False
    epochs = statistics.median(speeds) * schedule.left_until(1) / 2 if schedule.timed else schedule.finalist_epochs
    return epochs >= _EPOCHS_WORTH_TEACHERS


def _teachers_scores(rounds: Rounds, finalists: Sequence[Genome], mirror: bool) -> NDArray[np.floating] | None:
    """The mean of a few widened finalists', of those that validate better than any semi-finalist."""
    count = min(rounds.schedule.workers, len(finalists)) if rounds.schedule.timed else 2
    teachers = [rounds.space.scaled(genome, _TEACHER_WIDTH) for genome in finalists[:count]]
    recipe = replace(best_recipe(rounds.space, _TEACHER_EPOCHS), mirror=mirror, weight_decay=0.1, dropout=0.2)
    rounds.begin("teacher", len(teachers))
    rounds.in_turns([(genome, recipe) for genome in teachers], TEACHERS_END, _overhead(rounds, teachers))
    to_beat = min(each.loss for each in rounds.journal.of("semi-final").values())
    scores = [each.scores for each in rounds.journal.of("teacher").values() if each.loss < to_beat]
    return np.mean(np.array(scores), axis=0) if scores else None


def _overhead(rounds: Rounds, genomes: Sequence[Genome]) -> float:
    """An estimate of the seconds that follow a training: for quantising, or for scoring the training split."""
    seconds = _SECONDS_TO_QUANTISE + max(map(rounds.space.mults, genomes)) / _QUANTISED_MULTS_PER_SECOND
    return min(seconds, 0.1 * rounds.schedule.seconds)
