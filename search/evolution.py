"""A whole search, from the data to a front of nets that trade cost against quality.

No net costs more than the ceiling, which `_narrow_limits` sets. Three nets of the front are named: Ref1 is the
best, Ref2 the cheapest that is not measurably worse (`choosing.py`), and Ref3 the knee.
"""

import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.costs import costs
from ..core.errors import BadInput, CheckFailed
from ..core.graph import Graph
from ..core.system.progress import Progress, silent
from ..core.system.tuning import one_thread
from ..core.tasks import Metric
from ..data.dataset import Dataset
from ..train.binning import can_be_binned
from ..train.inference import float_scores
from ..train.templates import default_net, template_named
from .choosing import cross_validate, is_within_noise
from .dispatcher import Dispatcher
from .findings import Baseline, Candidate, Findings
from .front import FrontPoint, front, reference_points
from .halving import SuccessiveHalving
from .journal import Journal, Round, metric_values
from .published import PublishedMethod
from .readings import chosen_reading
from .schedule import SHORTEST_BUDGET, Schedule
from .settings import SearchSettings
from .spaces import BinnedSpace, Design, InheritedSpace, Objective, OpenSpace, Space, TemplateSpace
from .spaces.kernels import is_signal
from .table_teacher import pays_to_teach, with_transfer_set
from .workers import cluster_workers, local_workers

_FEWEST_SECONDS_AFTER_SETUP = SHORTEST_BUDGET / 4
_FEWEST_EPOCHS = 0.5  # a search in which no net got this far has compared nothing but noise
_SMALLEST_MIRRORED_SIDE = 16  # in pixels; smaller inputs are not worth a semi-finalist's place
_MULTS_PER_INPUT_VALUE = 1500  # the ceiling where the user names none; it is 1.2 million for MNIST
_LEAST_RANGE_OF_COST = 30  # however short the budget is, the ceiling is this many times the smallest net's cost
_PROBES_OF_THE_TARGET = 5
_CEILING_OVER_PROBES = 1.15


def evolve(
    dataset: Dataset,
    settings: SearchSettings,
    *,
    scheduler: str | None = None,
    journal: Journal | None = None,
    progress: Progress = silent,
) -> Findings:
    """Trains on the Dask cluster at the address `scheduler`, or else on this machine's cores.

    If the journal holds a stopped search, that search carries on with the time that it had left.
    """
    journal = journal or Journal.in_memory()
    dataset = chosen_reading(dataset, settings, journal, progress)
    space = _space(dataset, settings)
    space.require_room()
    baseline = _baseline(dataset, settings)
    search_id = journal.as_at_start("identity", secrets.randbits(62))
    may_teach = not settings.method and not settings.ancestor and pays_to_teach(dataset, settings.budget.seconds)
    taught = with_transfer_set(dataset, settings.seed, progress) if may_teach else None
    dataset = taught or dataset
    progress("Starting the workers")
    pool = cluster_workers(dataset, scheduler, search_id) if scheduler else local_workers(dataset)
    # Threads in this process would take the workers' cores.
    with pool as workers, one_thread():
        schedule = replace(_schedule(dataset, settings, journal, workers.count()), has_transfer_set=bool(taught))
        dispatcher = Dispatcher(space, schedule, workers, journal, dataset.metric, settings.seed, progress)
        _run_method(dispatcher, dataset, settings, baseline.graph)
    if schedule.timed and not settings.ancestor:
        _require_some_training(journal, settings)
    return _findings(space, journal, dataset, baseline)


def _template_name(dataset: Dataset, settings: SearchSettings) -> str:
    return settings.template or default_net(dataset.shape, dataset.task)


def _space(dataset: Dataset, settings: SearchSettings) -> Space:
    limits = replace(settings.limits, objective=settings.limits.objective.reading(dataset.encoding))
    if settings.ancestor:
        return InheritedSpace(settings.ancestor, dataset.train.inputs, limits)
    is_published = isinstance(settings.method, PublishedMethod)
    if not settings.template and not is_published:
        kind = BinnedSpace if dataset.task.fits_values and can_be_binned(dataset.shape) else OpenSpace
        return kind(dataset.shape, dataset.task.width, limits, settings.shapes)
    name = _template_name(dataset, settings)
    template = template_named(name)
    if is_published and not template.channels:
        raise BadInput(f"the published method evolves kernels, and {name} has none; leave out --method")
    return TemplateSpace(template, dataset.shape, dataset.task.width, limits, settings.shapes)


def _baseline(dataset: Dataset, settings: SearchSettings) -> Baseline:
    if settings.ancestor:
        inputs, targets = dataset.validation
        figures = dataset.figures(float_scores(settings.ancestor, inputs), targets)
        return Baseline("the original", settings.ancestor.graph, metric_values(figures))
    name = _template_name(dataset, settings)
    return Baseline(name.lower(), template_named(name).original(dataset.shape, dataset.task.width))


def _schedule(dataset: Dataset, settings: SearchSettings, journal: Journal, workers: int) -> Schedule:
    """A search that carries on keeps the plan that it began with, whatever the workers are now.

    Its clock goes on from the end of the last training in the journal.
    """
    spent_before = max((each.seconds for each in journal.evaluations), default=0)
    budget = replace(settings.budget, started=settings.budget.started - spent_before)
    setup_seconds = journal.as_at_start("setup", int(time.monotonic() - budget.started))
    if budget.seconds - setup_seconds < _FEWEST_SECONDS_AFTER_SETUP:
        raise BadInput(f"--budget is too short to train anything: starting up alone took {setup_seconds}s")
    workers = journal.as_at_start("workers", workers)
    samples = len(dataset.train.targets)
    return Schedule(
        budget, workers, samples, setup_seconds, dataset.task.fits_values, is_signal=is_signal(dataset.shape)
    )


def _run_method(dispatcher: Dispatcher, dataset: Dataset, settings: SearchSettings, baseline: Graph) -> None:
    space = dispatcher.space
    method = settings.method
    if not isinstance(method, PublishedMethod):
        _narrow_limits(space, dispatcher.schedule, baseline, np.random.default_rng(settings.seed))
    match method:
        case None:
            is_large = min(dataset.shape.height, dataset.shape.width) >= _SMALLEST_MIRRORED_SIDE
            may_mirror = not dataset.mirror_keeps_label and not dataset.task.fits_values
            tries_mirroring = is_large and may_mirror and not settings.ancestor
            SuccessiveHalving(
                dispatcher, aims_at_ceiling=settings.limits.name_a_size, tries_mirroring=tries_mirroring
            ).run()
            finalists = _finalists(space, dispatcher.journal)
            if on_front := front(_points(finalists, dataset.metric), dataset.metric):
                cross_validate(dispatcher, dataset, [finalists[index].evaluation for index in on_front])
        case PublishedMethod():
            method.run(dispatcher)
        case custom_method:
            custom_method(dispatcher)


def _narrow_limits(space: Space, schedule: Schedule, baseline: Graph, rng: np.random.Generator) -> None:
    """Leaves only the nets worth trying: what the user, the time and the target allow."""
    objective = space.limits.objective
    most = space.limits.max_mults
    if not space.ancestor:
        wanted = most if math.isfinite(most) else _MULTS_PER_INPUT_VALUE * baseline.input_shape.size
        trainable = min(wanted, schedule.affordable_mults)
        most = min(most, max(trainable, _LEAST_RANGE_OF_COST * space.mults(space.smallest)))
    if not isinstance(space, OpenSpace):
        most = min(most, costs(baseline).mults)
    space.limits = replace(space.limits, max_mults=most)
    if objective == Objective():
        return
    if not isinstance(space, OpenSpace) and objective.admits(Design(baseline)):
        ceiling = objective.cost(Design(baseline)) * (most / costs(baseline).mults)
    else:
        # It lies a little above the costliest of a few random nets that fit, so that nets can fill the target.
        sketches = (space.sized(space.sketch(rng), math.inf, rng) for _ in range(_PROBES_OF_THE_TARGET))
        ceiling = _CEILING_OVER_PROBES * max(space.cost(space.shrunk_to_fit(sketch, rng)) for sketch in sketches)
    space.limits = replace(space.limits, max_cost=max(ceiling, space.cost(space.smallest)))


def _require_some_training(journal: Journal, settings: SearchSettings) -> None:
    fewest = _FEWEST_EPOCHS
    if isinstance(settings.method, PublishedMethod):
        fewest = min(fewest, settings.method.epochs)
    if all(each.epochs < fewest for each in journal.evaluations):
        journal.clear()
        raise BadInput("--budget is too short to train these networks; raise it, or lower --max-mults")


def _candidates(space: Space, journal: Journal, round: Round) -> list[Candidate]:
    return [Candidate(space.design(each.genome), each, space.cost(each.genome)) for each in journal.of(round).values()]


def _finalists(space: Space, journal: Journal) -> list[Candidate]:
    """Those that did not fail, each at the cost that was measured."""
    axis = space.limits.objective.axis
    everyone = _candidates(space, journal, "final")
    return [replace(each, cost=axis.cost(figure)) for each in everyone if (figure := each.evaluation.figure)]


def _points(finalists: Sequence[Candidate], metric: Metric) -> list[FrontPoint]:
    return [FrontPoint(each.cost, each.evaluation.figures[metric.key]) for each in finalists]


def _findings(space: Space, journal: Journal, dataset: Dataset, baseline: Baseline) -> Findings:
    finished = _finalists(space, journal)
    causes = [each.cause for each in journal.of("final").values() if each.cause]
    if not finished and causes:
        raise CheckFailed(
            f"no finalist keeps its accuracy as integers. For the last one, {causes[-1]}. "
            "A search has no --bits, so use evo-export train"
        )
    if not finished:
        raise CheckFailed(
            "every finalist diverged, ran out of time or did not fit; try another --seed in another --out, "
            "or a lower --max-mults"
        )
    folds = list(journal.of("fold").values())

    def is_as_good(best: int, other: int) -> bool:
        return is_within_noise(dataset, finished[best].evaluation, finished[other].evaluation, folds)

    references = reference_points(_points(finished, dataset.metric), dataset.metric, is_as_good)
    # On a small validation split several nets share the best figure, and their loss tells them apart.
    values = [each.evaluation.figures[dataset.metric.key] for each in finished]
    tied = [index for index, value in enumerate(values) if value == values[references["ref1"]]]
    references["ref1"] = min(tied, key=lambda index: finished[index].evaluation.loss)
    models = [each.evaluation.model for each in finished if each.evaluation.model]
    return Findings(
        metric=dataset.metric,
        axis=space.limits.objective.axis,
        trials=_candidates(space, journal, "trial"),
        semi_finalists=_candidates(space, journal, "semi-final"),
        finalists=finished,
        references={name: models[index] for name, index in references.items()},
        baseline=baseline,
    )
