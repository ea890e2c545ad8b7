"""A whole search, from the data to Ref1, Ref2 and Ref3."""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.costs import costs
from ..core.errors import BadInput, CheckFailed
from ..core.graph import Graph
from ..core.layers import Kernel
from ..core.model import Model
from ..core.network import FloatNetwork
from ..core.system.progress import Progress, silent
from ..core.system.tuning import one_thread
from ..data.dataset import Dataset
from ..rtl.plan import Rate
from ..targets.boards import Board
from ..train.inference import float_scores
from ..train.templates import default_net, template_named
from .experience import Experience
from .front import Point, reference_points
from .genome import SHAPES
from .halving import Halving
from .journal import Evaluation, Journal
from .published import Published
from .rounds import Rounds
from .schedule import Schedule
from .spaces import InheritedSpace, Limits, OpenSpace, Space, TemplateSpace
from .workers import cluster_workers, local_workers

DEFAULT_BUDGET = 30 * 60
SHORTEST_BUDGET = 20
_FEWEST_FINALIST_EPOCHS = 0.5
_MULTS_PER_INPUT_VALUE = 1500
_SKETCHES_TO_PLACE = 5
_TOO_SHORT = "--budget is too short to train these networks; raise it, or lower --max-mults"


@dataclass(frozen=True)
class Candidate:
    graph: Graph
    result: Evaluation


@dataclass(frozen=True)
class Original:
    """The user's net, or the template; for a search without either, the template that `train` would take."""

    name: str
    graph: Graph
    accuracy: float | None = None


@dataclass(frozen=True)
class SearchResult:
    trials: list[Candidate]
    """The semi-finalists too."""
    finalists: list[Candidate]
    references: dict[str, Model]
    """`ref1`, `ref2` and `ref3`; two of them may be the same net."""
    original: Original


def evolve(
    dataset: Dataset,
    *,
    net: str | None = None,
    start: FloatNetwork | None = None,
    method: Published | Callable[[Rounds], None] | None = None,
    budget: float | None = None,
    evaluations: int | None = None,
    max_mults: float = math.inf,
    board: Board | None = None,
    rate: Rate = None,
    shapes: Sequence[Kernel] = SHAPES,
    scheduler: str | None = None,
    journal: Journal | None = None,
    seed: int = 0,
    started: float | None = None,
    progress: Progress = silent,
) -> SearchResult:
    """`budget` is in seconds from `started`, a `time.monotonic()`. `evaluations` replaces it, repeatably.

    `method` is by default our own; a function takes its place, and trains its trials and finalists through `Rounds`.
    """
    journal = journal or Journal.in_memory()
    is_published, started = isinstance(method, Published), started or time.monotonic()
    seconds = search_seconds(budget, evaluations, is_published)
    limits, classes, name = (
        Limits(max_mults, board, rate),
        dataset.task.width,
        net or default_net(dataset.shape, dataset.task),
    )
    original = Original(name.lower(), template_named(name).original(dataset.shape, classes))
    if start:
        space, (images, labels) = InheritedSpace(start, dataset.train.inputs, limits), dataset.validation
        original = Original("the original", start.graph, dataset.measure(float_scores(start, images), labels))
    elif net or is_published:
        space = TemplateSpace(template_named(name), dataset.shape, classes, limits, shapes)
    else:
        space = OpenSpace(dataset.shape, classes, limits, shapes)
    if is_published and not template_named(name).channels:
        raise BadInput(f"the published method evolves kernels, and {name} has none; leave out --method")
    space.require_room()
    started -= max((each.seconds for each in journal.evaluations), default=0)
    identity = journal.as_at_start("identity", secrets.randbits(62))
    progress("Starting the workers")
    dataset = replace(dataset, test=dataset.test.take(slice(0)))  # no worker has a use for it
    workers = cluster_workers(dataset, scheduler, identity) if scheduler else local_workers(dataset)
    # Threads here would take the workers' cores.
    with workers as pool, one_thread():
        count, setup = (
            journal.as_at_start("workers", pool.count()),
            journal.as_at_start("setup", int(time.monotonic() - started)),
        )
        if seconds - setup < SHORTEST_BUDGET / 4:
            raise BadInput(f"--budget is too short to train anything: starting up alone took {setup}s")
        schedule = Schedule(seconds, evaluations, count, len(dataset.train.targets), started, setup)
        rounds = Rounds(space, schedule, pool, journal, seed, progress)
        if isinstance(method, Published):
            method.run(rounds)
        else:
            space.limits = replace(limits, max_mults=_ceiling(space, schedule, dataset, original.graph, seed))
            spends_limit = math.isfinite(max_mults) or isinstance(rate, int | float)
            may_mirror = not dataset.mirror_keeps_label and min(dataset.shape[:2]) >= 16 and not start
            if method:
                method(rounds)
            else:
                experience = Experience() if Experience.suits(space, schedule) else None
                Halving(rounds, spends_limit, may_mirror, experience).run()
    fewest_epochs = min(_FEWEST_FINALIST_EPOCHS, method.epochs if isinstance(method, Published) else math.inf)
    return _result(space, journal, original, fewest_epochs if schedule.timed and not start else 0)


def search_seconds(budget: float | None, evaluations: int | None, is_published: bool) -> float:
    if evaluations is not None and evaluations < 2:
        raise BadInput("--evaluations must be at least 2")
    if evaluations is not None or (budget is None and is_published):
        return math.inf
    if budget is not None and not SHORTEST_BUDGET <= budget < math.inf:
        raise BadInput(f"--budget is too short to train anything; give at least {SHORTEST_BUDGET}s")
    return budget or DEFAULT_BUDGET


def _ceiling(space: Space, schedule: Schedule, dataset: Dataset, original: Graph, seed: int) -> float:
    """The most multiplications worth trying: what the user, the time and the board allow."""
    ceiling, rng = space.limits.max_mults, np.random.default_rng(seed)
    if not space.ancestor:
        usual = ceiling if math.isfinite(ceiling) else _MULTS_PER_INPUT_VALUE * dataset.shape.size
        ceiling = min(ceiling, max(min(usual, schedule.affordable_mults), 30 * space.mults(space.smallest)))
    if not isinstance(space, OpenSpace):
        ceiling = min(ceiling, costs(original).mults)
        if space.limits.admit(original):
            return ceiling
    if space.limits.board is None:
        return ceiling
    largest_placed = 0
    for _ in range(_SKETCHES_TO_PLACE):
        if space.allows(sketch := space.random(rng, ceiling)) and space.mults(sketch) > 0.8 * ceiling:
            return ceiling
        largest_placed = max(largest_placed, space.mults(space.placed(sketch, rng)))
    return min(ceiling, 1.25 * largest_placed)


def _result(space: Space, journal: Journal, original: Original, fewest_epochs: float) -> SearchResult:
    earlier = [*journal.of("trial").values(), *journal.of("semi-final").values()]
    trials = [Candidate(space.graph(each.genome), each) for each in earlier]
    models = [(each.model, each) for each in journal.of("final").values() if each.model]
    if fewest_epochs and max((each.epochs for each in journal.evaluations), default=0) < fewest_epochs:
        journal.clear()
        raise BadInput(_TOO_SHORT)
    if not models:
        raise CheckFailed(
            "every finalist diverged, ran out of time or did not fit; try another --seed in another --out, "
            "or a lower --max-mults"
        )
    points = [Point(costs(model.network.graph).mults, each.accuracy) for model, each in models]
    references = {name: models[index][0] for name, index in reference_points(points).items()}
    return SearchResult(trials, [Candidate(model.network.graph, each) for model, each in models], references, original)
