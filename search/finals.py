"""The full training of the few nets that a search has settled on."""

from collections.abc import Sequence
from dataclasses import replace

from ..train.loop import Recipe
from .genome import Genome
from .rounds import Rounds
from .spaces import Space

_INHERITED_LEARNING_RATE = 5e-3
_QUANTISED_MULTS_PER_SECOND = 4e5
_SECONDS_TO_QUANTISE = 1
_SECONDS_TO_REPORT = 2


def best_recipe(space: Space, epochs: float) -> Recipe:
    if space.whole:
        return Recipe(epochs, muon=True, learning_rate=_INHERITED_LEARNING_RATE, weight_decay=0.02, label_smoothing=0)
    return Recipe(epochs, muon=True, weight_decay=0.06)


def train_finalists(
    rounds: Rounds, genomes: Sequence[Genome], mirror: bool = False, recipe: Recipe | None = None
) -> None:
    space, genomes = rounds.space, list(dict.fromkeys(genomes))
    recipe = replace(recipe or best_recipe(space, rounds.schedule.finalist_epochs), mirror=mirror)
    rounds.begin("final", len(genomes))
    overhead = _SECONDS_TO_QUANTISE + max(map(space.mults, genomes)) / _QUANTISED_MULTS_PER_SECOND
    rounds.in_turns(
        [(genome, recipe) for genome in genomes],
        1 - min(0.15, _SECONDS_TO_REPORT / rounds.schedule.seconds),
        min(overhead, 0.1 * rounds.schedule.seconds),
    )
