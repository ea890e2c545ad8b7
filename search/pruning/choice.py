"""Runs a pruning method, and picks a network of its front."""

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
from ...quant.losses import Loss, LossMeter
from ...quant.models import DEFAULT_MAX_LOSS, rough_network
from ...rtl.plan import Rate, fits
from ...targets.boards import Board
from ...train.held_out import Verdict
from ..placing import has_plan
from .groups import Group, groups_named, narrowed
from .judge import PruningJudge
from .ladders import Ladders, Sizes
from .published import distinctiveness, genetic

METHODS = ("default", "distinctiveness", "genetic")
_LONGEST_FRONT = 24
_PRUNING_SHARE = 0.8  # of the loss allowed; the rest is the quantiser's
_STEPS_BACK = (0, 1, 2, 4, 7, 11, 16)
_ROUND_OFF = 1e-9
_LEAST_DENSE_SHARE = 1 / 8  # to fit a board, the dense layers alone are not pruned below this share of their units


@dataclass(frozen=True)
class Goal:
    """The fewest units within `max_loss`; or `keep` of them; or the most that fit `board`."""

    max_loss: float
    keep: str | int | None = None
    board: Board | None = None
    is_default: bool = False
    """A limit that the user did not name may come on top of what the whole network loses as integers."""
    rate: Rate = None
    """What the network must compute on `board`. Only a number binds it."""
    crowded: bool = True
    """Whether that rate may take more of the chip than routes easily."""

    def units(self, whole: Sizes) -> int | None:
        """The number of units that `keep` asks for."""
        if self.keep is None:
            return None
        count = 0
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) *%|(\d+)", str(self.keep).strip()):
            percent, number = match.groups()
            count = int(number) if number else round(float(percent) / 100 * sum(whole))
        if not len(whole) <= count <= sum(whole):
            raise BadInput(
                f"cannot use --keep {self.keep}; give {len(whole)} to {sum(whole)} units, or a share such as 25%"
            )
        return count


class PrunedNetwork(NamedTuple):
    sizes: Sizes
    verdict: Verdict
    network: Callable[[], FloatNetwork]
    """It is built when it is needed, as a whole front of networks could fill the memory."""


class Pruned(NamedTuple):
    model: Model
    before: dict[str, int]
    after: dict[str, int]
    front: list[tuple[int, float]]
    """Each pruned float network's units, and its metric on validation data."""


def pruned_front(
    floats: FloatNetwork,
    dataset: Dataset,
    method: str = "default",
    layers: str | None = None,
    goal: Goal | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[PrunedNetwork]:
    """Runs from the whole network to the smallest."""
    groups = groups_named(floats.graph, layers)
    keep = goal.units(_sizes(floats.graph, groups)) if goal else None
    rng = np.random.default_rng(seed)
    progress("Gathering activations")
    judge = PruningJudge(floats, groups, dataset, rng)
    match method:
        case "default":
            return _ladder_front(Ladders(floats, groups, dataset.train, judge, rng, progress), keep, progress)
        case "distinctiveness":
            networks = distinctiveness(floats, groups, judge)
        case "genetic":
            networks = genetic(floats, groups, judge, rng, progress)
        case _:
            raise BadInput(f"no --method {method!r}; choose one of {', '.join(METHODS)}")
    by_sizes = {_sizes(network.graph, groups): network for network in (floats, *networks)}
    return [PrunedNetwork(sizes, judge(by_sizes[sizes]), partial(by_sizes.__getitem__, sizes)) for sizes in by_sizes]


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
        layers = _layers_to_fit(floats.graph, how, goal.board, goal.rate)
    front = pruned_front(floats, dataset, method, layers, goal, seed, progress)
    has_limit = math.isfinite(goal.max_loss)
    # The goal's limit is on pruning and quantising together, so the quantiser needs none of its own.
    how = replace(how, method=Method(), teacher=floats, max_loss=math.inf if has_limit else None)
    meter = LossMeter(floats, dataset) if has_limit else None
    is_free_choice = not goal.board and goal.keep is None

    def pruned(model: Model) -> Pruned:
        groups = groups_named(floats.graph, layers)
        points = [(sum(each.sizes), each.verdict.measured) for each in front]
        return Pruned(model, _units(floats.graph, groups), _units(model.network.graph, groups), points)

    missed: list[tuple[Model, Loss]] = []
    for candidate in _candidates(front, goal, how, dataset):
        network = candidate.network()
        if meter and is_free_choice and not meter.of_floats(network).is_safely_within(goal.max_loss):
            continue
        model = quantised_model(network, dataset, seed, how, progress)
        if goal.board and not has_plan(model.network, goal.board, goal.rate, goal.crowded):
            continue
        loss = meter and meter.of_network(model.network, model.score_step)
        if not loss or loss.is_within(goal.max_loss):
            return pruned(model)
        missed.append((model, loss))
        if goal.board:  # a smaller one would only lose more
            break
    if goal.is_default:
        _, whole = missed[-1]
        if whole.proven <= DEFAULT_MAX_LOSS:
            return pruned(next(model for model, loss in missed if loss.is_within(whole.worst + goal.max_loss)))
    raise _failure(goal, layers, [loss for _, loss in missed])


def within(front: list[PrunedNetwork], max_loss: float, metric: Metric) -> int:
    """The smallest network that loses no more, both as measured and as expected, and whose larger neighbour agrees."""
    limit = _PRUNING_SHARE * max_loss + _ROUND_OFF
    whole = front[0].verdict.measured
    passes = [max(metric.lost(whole, each.verdict.measured), each.verdict.expected_loss) <= limit for each in front]
    return max((index for index in range(1, len(front)) if passes[index] and passes[index - 1]), default=0)


def _ladder_front(ladders: Ladders, keep: int | None, progress: Progress) -> list[PrunedNetwork]:
    path = ladders.path()
    chosen = set(path)
    if len(ladders.groups) > 1:
        chosen = {path[round(place)] for place in np.linspace(0, len(path) - 1, _LONGEST_FRONT)}
    if keep is not None:
        chosen.add(_with_units(path, keep))
    front = []
    for sizes in sorted(chosen, key=sum, reverse=True):
        progress("Validating the front", len(front) / len(chosen))
        front.append(PrunedNetwork(sizes, ladders.verdict(sizes), partial(ladders.pruned, sizes)))
    return front


def _with_units(path: list[Sizes], units: int) -> Sizes:
    """The sizes on the path that have exactly so many units. The last step to them is cut short."""
    below = next(index for index, sizes in enumerate(path) if sum(sizes) <= units)
    spare = units - sum(path[below])
    pairs = zip(path[below], path[max(0, below - 1)], strict=True)
    return tuple(size + spare if size < earlier else size for size, earlier in pairs)


def _candidates(front: list[PrunedNetwork], goal: Goal, how: Quantisation, dataset: Dataset) -> list[PrunedNetwork]:
    """The choice, and then others in case its integers lose too much or do not fit."""
    if (keep := goal.units(front[0].sizes)) is not None:
        if sum(front[-1].sizes) > keep:
            raise BadInput(
                f"this --method leaves at least {sum(front[-1].sizes)} units; raise --keep, or use the default"
            )
        return [next(each for each in front if sum(each.sizes) <= keep)]
    if board := goal.board:

        def is_placed(each: PrunedNetwork) -> bool:
            rough = rough_network(each.network(), how, dataset, dataset.encoding)
            return has_plan(rough, board, goal.rate, goal.crowded)

        return front[bisect_left(front, True, key=is_placed) :]
    index = within(front, goal.max_loss, dataset.metric)
    return [front[each] for each in dict.fromkeys([*(max(0, index - back) for back in _STEPS_BACK), 0])]


def _failure(goal: Goal, layers: str | None, losses: list[Loss]) -> CheckFailed | DoesNotFit:
    if goal.board and not losses:
        ways_out = "narrower --bits or a larger board"
        if isinstance(goal.rate, int | float):
            ways_out = "a lower --rate or a larger board"
        elif layers != "all":
            ways_out = f"--layers all, {ways_out}"
        return DoesNotFit(f"no pruning of these layers fits {goal.board.name}; use {ways_out}")
    least = min(losses, key=lambda each: each.worst)
    outcome = f"loses {least.text()}; accept that with --max-loss {math.floor(least.worst) + 1}"
    if goal.board:
        return DoesNotFit(f"pruned until it fits {goal.board.name}, the model {outcome}, or use narrower --bits")
    return CheckFailed(f"as integers, the pruned model {outcome}, or use wider --bits or --fine-tune")


def _layers_to_fit(graph: Graph, how: Quantisation, board: Board, rate: Rate) -> str | None:
    """The dense layers alone, if that can be enough."""
    groups = groups_named(graph, None)
    kept = {
        layer.name: np.arange(math.ceil(group.units * _LEAST_DENSE_SHARE))
        for group in groups
        for layer in group.members
    }
    return None if fits(narrowed(graph, kept), how.widths.of, board, rate) else "all"


def _sizes(graph: Graph, groups: Sequence[Group]) -> Sizes:
    return tuple(_units(graph, groups).values())


def _units(graph: Graph, groups: Sequence[Group]) -> dict[str, int]:
    return {group.name: graph.shapes[group.name].channels for group in groups}
