"""Fits a model to a rate: by its widths first, then by fine-tuning, and by pruning last."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import DoesNotFit
from ..core.model import Model
from ..core.tasks import Scores
from ..rtl.plan import Rate, plan
from ..targets.boards import Board
from .inputs import Inputs
from .inspection import scores_on_test
from .models import bits_of
from .options import LOSS_FOR_SPEED, LOSS_TO_FIT
from .pruning import prune_and_test
from .results import Pruning

if TYPE_CHECKING:
    from ..data import Dataset
    from ..quant import Quantisation
    from ..search.widths_for_rate import Fastest, WidthPicker

_MOST_PRUNED_SPEED_UP = 8  # Past this, so few units would be left that pruning is not worth the wait.


class Fitted(NamedTuple):
    model: Model
    pruning: Pruning | None = None


def fitted_to_rate(given: Inputs, how: Quantisation, board: Board, rate: Rate, seed: int, *, prunes: bool) -> Fitted:
    """`how` has the widths that stay if they serve. Raises `DoesNotFit` with the best rate, if there is one."""
    from ..quant.models import Quantiser
    from ..search.pruning.groups import all_groups
    from ..search.widths_for_rate import WidthPicker

    given.require_normal_data()
    quantiser = Quantiser(given.floats, given.dataset, seed, given.progress)
    own = None if given.is_imported else given.validated_model
    picker = WidthPicker(quantiser, how, board, own)

    def chosen(model: Model, pruning: Pruning | None = None) -> Fitted:
        given.progress(f"The widths are {bits_of(model)}")
        return Fitted(model if model is own else given.described(model), pruning)

    limit = LOSS_TO_FIT if how.max_loss is None else how.max_loss
    if isinstance(rate, int | float):
        if attempt := picker.for_rate(rate):
            return chosen(attempt.model)
    elif how.max_loss is None and (best := picker.fastest(LOSS_FOR_SPEED)):
        return chosen(picker.trained(best).model)
    best = picker.fastest(limit)
    speed_up = rate / best.images_per_s if best and isinstance(rate, int | float) else 1
    if best and speed_up <= 1:
        return chosen(picker.trained(best, rate).model)
    if not best and not picker.usual.passes:
        raise quantiser.failure(picker.usual)
    if prunes and all_groups(given.floats.graph) and speed_up <= _MOST_PRUNED_SPEED_UP:
        at_widths = replace(how, widths=picker.widths_to_prune_at(limit))
        try:
            return chosen(*_pruned(given, at_widths, board, rate, limit, seed))
        except DoesNotFit:
            if not best:
                raise
    if not best:
        plan(picker.usual.model.network, board)  # Its refusal says what runs out.
    assert best and isinstance(rate, int | float)
    raise _refusal(given, picker, board, rate, best)


def figure_on_test(dataset: Dataset, scores: Scores) -> tuple[float, str]:
    """The metric on the test split, and words for it. An imported model has often seen the other splits."""
    value = dataset.measure(scores, dataset.test.targets)
    return value, f"{dataset.metric.text(value)} test {dataset.metric.title}"


def _pruned(given: Inputs, how: Quantisation, board: Board, rate: Rate, limit: float, seed: int) -> Fitted:
    """As with the widths, the chip is crowded only if nothing else will do."""
    from ..search.placing import can_be_crowded
    from ..search.pruning import Goal

    def pruned(crowded: bool) -> Fitted:
        found = prune_and_test(given, Goal(limit, board=board, rate=rate, crowded=crowded), how, seed)
        return Fitted(found.model, found.pruning)

    if rate != "max" and can_be_crowded(board):
        with suppress(DoesNotFit):
            return pruned(crowded=False)
    return pruned(crowded=True)


def _refusal(given: Inputs, picker: WidthPicker, board: Board, rate: float, best: Fastest) -> DoesNotFit:
    cause = "no widths reach it"
    details = {}
    if miss := picker.nearest_miss():
        cause = (
            f"the widths that reach it lose {miss.loss.text()}, most of it in {miss.place}, "
            f"which --max-loss {math.floor(miss.loss.worst) + 1} accepts and a --budget may lessen"
        )
        details = {"lost": miss.loss.worst, "lost_in": miss.culprit}
    offered = int(best.images_per_s)
    widths = bits_of(best.attempt.model)
    value, figure = figure_on_test(given.dataset, scores_on_test(best.attempt.model, given.dataset, given.progress))
    error = DoesNotFit(
        f"{rate:,.0f} samples a second is too many for {board.name}: {cause}. "
        f"--rate {offered or 'max'} fits, with {figure} at {widths}"
    )
    error.details = details | {"best_rate": offered, "bits": widths, given.dataset.metric.key: value}
    return error
