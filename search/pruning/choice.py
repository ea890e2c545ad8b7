"""Runs a pruning method, and picks a point of its front."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.errors import BadInput, CheckFailed, DoesNotFit
from ...core.graph import Graph
from ...core.model import Model
from ...core.network import FloatNetwork
from ...core.system.progress import Progress, silent
from ...core.tasks import Metric
from ...data.dataset import Dataset
from ...quant import Method, Quantisation, quantised_model
from ...rtl.plan import fits
from ...targets.boards import Board
from ...train.held_out import Verdict
from ...train.inference import float_scores
from .groups import Group, groups_named, narrowed
from .judge import PruningJudge
from .ladders import Ladders, Sizes
from .published import distinctiveness, genetic

METHODS = ("default", "distinctiveness", "genetic")
_MOST_POINTS = 24
_PRUNING_SHARE = 0.8  # of the loss allowed; the rest is the quantiser's
_STEPS_BACK = (0, 2, 6)


@dataclass(frozen=True)
class Goal:
    """The fewest units within `max_loss` points of validation accuracy; or `keep` of them; or the most that fit."""

    max_loss: float
    keep: str | int | None = None
    board: Board | None = None

    def units(self, whole: Sizes) -> int | None:
        if self.keep is None:
            return None
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *%|(\d+)", str(self.keep).strip())
        count = (int(match[2]) if match[2] else round(float(match[1]) / 100 * sum(whole))) if match else 0
        if not len(whole) <= count <= sum(whole):
            raise BadInput(
                f"cannot use --keep {self.keep}; give {len(whole)} to {sum(whole)} units, or a share such as 25%"
            )
        return count


class Point(NamedTuple):
    sizes: Sizes
    verdict: Verdict
    network: Callable[[], FloatNetwork]


class Pruned(NamedTuple):
    model: Model
    before: dict[str, int]
    after: dict[str, int]
    front: list[tuple[int, float]]
    """Units, and validation accuracy in float."""


def pruned_front(
    floats: FloatNetwork,
    dataset: Dataset,
    method: str = "default",
    layers: str | None = None,
    goal: Goal | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Point]:
    """From the whole network to the smallest."""
    groups, rng = groups_named(floats.graph, layers), np.random.default_rng(seed)
    whole = tuple(group.units for group in groups)
    keep = goal.units(whole) if goal else None
    progress("Gathering activations")
    judge = PruningJudge(floats, groups, dataset, rng)
    if method != "default":
        found = (
            distinctiveness(floats, groups, judge)
            if method == "distinctiveness"
            else genetic(floats, groups, judge, rng, progress)
        )
        by_sizes = {whole: floats} | {_sizes(network.graph, groups): network for network in found}
        return [
            Point(sizes, judge(network), partial(by_sizes.__getitem__, sizes)) for sizes, network in by_sizes.items()
        ]
    ladders = Ladders(floats, groups, dataset.train, judge, rng, progress)
    path = ladders.path()
    chosen = path if len(groups) == 1 else [path[round(place)] for place in np.linspace(0, len(path) - 1, _MOST_POINTS)]
    if keep is not None:
        below = next(index for index, sizes in enumerate(path) if sum(sizes) <= keep)
        spare = keep - sum(path[below])
        chosen = [
            *chosen,
            tuple(size + spare * (size < was) for size, was in zip(path[below], path[max(0, below - 1)], strict=True)),
        ]
    points = []
    for sizes in sorted(set(chosen), key=sum, reverse=True):
        progress("Validating the front", len(points) / len(chosen))
        points.append(Point(sizes, ladders.verdict(sizes), partial(ladders.pruned, sizes)))
    return points


def pruned_model(
    floats: FloatNetwork,
    dataset: Dataset,
    method: str,
    layers: str | None,
    goal: Goal,
    how: Quantisation,
    seed: int,
    progress: Progress = silent,
) -> Pruned:
    if goal.board and not layers:
        layers = _layers_to_fit(floats.graph, how, goal.board)
    groups, front = (
        groups_named(floats.graph, layers),
        pruned_front(floats, dataset, method, layers, goal, seed, progress),
    )
    how = replace(how, method=Method(), teacher=floats)
    # The front may have been judged on a part of the validation data, and the integers are judged on all of it.
    inputs, targets = dataset.validation
    metric, unpruned = dataset.metric, dataset.measure(float_scores(floats, inputs), targets)
    # One sample more or less is chance.
    limit, model, lost = goal.max_loss + 101 / len(targets) * (metric.form == "share"), None, 0.0
    for point in _candidates(front, goal, how, metric):
        model = quantised_model(point.network(), dataset, seed, how, progress)
        if (lost := metric.lost(unpruned, model.origin.validated)) <= limit:
            break
    assert model
    if lost > limit:
        verdict = (
            f"loses {metric.loss_text(lost)} on validation data; accept that with --max-loss {math.ceil(lost + 0.05)}"
        )
        if goal.board:
            raise DoesNotFit(f"pruned until it fits {goal.board.name}, the model {verdict}, or use narrower --bits")
        raise CheckFailed(f"as integers, the pruned model {verdict}, or use wider --bits or --fine-tune")
    names = [group.name for group in groups]
    before, after = (
        dict(zip(names, _sizes(each.graph, groups), strict=True)) for each in (floats, model.float_network)
    )
    return Pruned(model, before, after, [(sum(point.sizes), point.verdict.measured) for point in front])


def within(front: list[Point], max_loss: float, metric: Metric) -> int:
    """The smallest point that loses no more, both as measured and as expected, and whose larger neighbour agrees."""
    limit = _PRUNING_SHARE * max_loss + 1e-9
    passes = [
        max(metric.lost(front[0].verdict.measured, point.verdict.measured), point.verdict.expected_loss) <= limit
        for point in front
    ]
    return max(index for index in range(len(front)) if passes[index] and passes[max(0, index - 1)])


def _candidates(front: list[Point], goal: Goal, how: Quantisation, metric: Metric) -> list[Point]:
    """The choice, and larger ones in case its integers lose too much."""
    if (keep := goal.units(front[0].sizes)) is not None:
        if sum(front[-1].sizes) > keep:
            raise BadInput(
                f"this --method leaves at least {sum(front[-1].sizes)} units; raise --keep, or use the default"
            )
        return [next(point for point in front if sum(point.sizes) <= keep)]
    if board := goal.board:
        index = bisect_left(front, True, key=lambda point: fits(point.network().graph, how.widths.of, board))
        if index == len(front):
            raise DoesNotFit(
                f"no pruning of these layers fits {board.name}; use --layers all, narrower --bits or a larger board"
            )
        return [front[index]]
    index = within(front, goal.max_loss, metric)
    return [front[each] for each in dict.fromkeys(max(0, index - back) for back in _STEPS_BACK)]


def _layers_to_fit(graph: Graph, how: Quantisation, board: Board) -> str | None:
    """The dense layers alone, if an eighth of their units would fit."""
    groups = groups_named(graph, None)
    kept = {layer.name: np.arange(math.ceil(group.units / 8)) for group in groups for layer in group.members}
    return None if fits(narrowed(graph, kept), how.widths.of, board) else "all"


def _sizes(graph: Graph, groups: Sequence[Group]) -> Sizes:
    return tuple(graph.shapes[group.name].channels for group in groups)
