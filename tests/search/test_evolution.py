import math
import time
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from evo_export.core import BadInput, Shape
from evo_export.core.costs import costs
from evo_export.core.system.progress import silent
from evo_export.core.tasks.metrics import ACCURACY, RMSE
from evo_export.search import Budget, SearchSettings, evolve
from evo_export.search.finals import train_finalists
from evo_export.search.front import FrontPoint, front, reference_points
from evo_export.search.halving import SuccessiveHalving
from evo_export.search.job import TrainingJob
from evo_export.search.journal import Evaluation, Journal
from evo_export.search.nsga import generations
from evo_export.search.schedule import Schedule
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.train import Recipe
from searches import evaluated, instant_dispatcher

LIMIT = 200_000


def made_up_loss(job):
    """Best with much work, of which half is in the first dense layer's 64 units."""
    dense = next(layer for layer in job.design.graph.layers if hasattr(layer, "units"))
    mults = OpenSpace(job.design.graph.input_shape, 10, Limits()).mults(job.genome)
    return mults**-0.1 * (1 + 0.1 * math.log(dense.units / 400) ** 2)


def played(loss, evaluations=40, tries_mirroring=False, samples=50_000, metric=ACCURACY, **options):
    """A search whose trainings are a formula."""
    jobs = []

    def train(job):
        jobs.append(job)
        return replace(evaluated(job, loss(job), metric), scores=np.full(1, job.number, np.float16))

    space = OpenSpace(Shape(28, 28, 1), 10, Limits(LIMIT))
    schedule = Schedule(Budget(math.inf, evaluations), 2, samples)
    dispatcher = instant_dispatcher(space, train, schedule, metric=metric, **options)
    SuccessiveHalving(dispatcher, aims_at_ceiling=True, tries_mirroring=tries_mirroring).run()
    return jobs, dispatcher.journal


def test_the_finalists_beat_every_random_net_and_failures_do_not_stop_the_search():
    steps = []
    jobs, journal = played(
        lambda job: math.inf if job.round == "trial" and job.number % 7 == 3 else made_up_loss(job),
        progress=lambda step, done: steps.append(step),
    )
    random_nets, finalists = jobs[:16], [job for job in jobs if job.round == "final"]
    assert len(journal.of("trial")) == 40 and len(finalists) == 4
    assert made_up_loss(finalists[0]) < min(map(made_up_loss, random_nets))
    assert "left" in steps[-1] and "front: " in steps[-1]


def test_a_stopped_search_repeats_no_training_and_ends_the_same():
    play = partial(played, evaluations=20)
    whole, journal = play(made_up_loss)[0], Journal.in_memory()

    def stops(job):
        if job.number == 18:
            raise KeyboardInterrupt
        return made_up_loss(job)

    with pytest.raises(KeyboardInterrupt):
        play(stops, journal=journal)
    kept = len(journal.evaluations)
    assert kept >= 16 and [job.genome for job in play(made_up_loss, journal=journal)[0]] == [
        job.genome for job in whole[kept:]
    ]


def test_the_progress_shows_the_front_of_the_lowest_errors():
    steps = []
    played(lambda job: 1000 + job.number, 6, metric=RMSE, progress=lambda step, done: steps.append(step))
    assert "front: RMSE " in steps[-1] and steps[-1].split(", ")[-1].removeprefix("front: RMSE ").count("1000 at")


@pytest.mark.parametrize("metric", [ACCURACY, RMSE])
@pytest.mark.parametrize(("factor", "mirrored"), [(0.9, True), (1, False), (1.5, False)])
def test_finalists_are_mirrored_only_if_that_validates_better(factor, mirrored, metric):
    jobs, _ = played(
        lambda job: made_up_loss(job) * (factor if job.recipe.mirror else 1), 15, tries_mirroring=True, metric=metric
    )
    assert {job.recipe.mirror for job in jobs if job.round == "final"} == {mirrored}


def test_a_candidate_that_diverges_is_scored_as_failed(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    genome = space.random(np.random.default_rng(0), 5000)
    job = TrainingJob(
        round="final", number=0, genome=genome, design=space.design(genome), recipe=Recipe(1, learning_rate=1e30)
    )
    assert job.run(digits, silent) == job.failure()
    assert replace(job, recipe=Recipe(3)).run(digits, silent).figures["accuracy"] > 0.8


def test_a_finalist_whose_integers_lose_too_much_fails_alone_and_keeps_the_cause(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    genome = space.random(np.random.default_rng(0), 5000)
    job = TrainingJob(round="final", number=0, genome=genome, design=space.design(genome), recipe=Recipe(1))
    with patch("evo_export.quant.models.DEFAULT_MAX_LOSS", -100):
        evaluation = job.run(digits, silent)
    assert evaluation.failed and evaluation.model is None and "most of it in the layer" in evaluation.cause


def test_nsga_spreads_over_the_true_front():
    rng = np.random.default_rng(0)

    def objectives(points):
        return [(x**2 + y**2, (x - 1) ** 2 + y**2) for x, y in points]

    evolving = generations(
        list(rng.normal(3, 1, (25, 2))), objectives, lambda point: point + rng.normal(0, 0.2, 2), rng
    )
    xs, ys = np.array(next(islice(evolving, 80, None))).T
    assert abs(ys).mean() < 0.1 and xs.min() < 0.1 and xs.max() > 0.9 and np.diff(np.sort(xs)).max() < 0.2


def test_reference_points():
    points = [
        FrontPoint(1000, 0.935),
        FrontPoint(600, 0.932),
        FrontPoint(700, 0.92),
        FrontPoint(250, 0.925),
        FrontPoint(100, 0.88),
    ]
    assert front(points, ACCURACY) == [4, 3, 1, 0]
    assert reference_points(points, ACCURACY) == {"ref1": 0, "ref2": 1, "ref3": 3}
    assert reference_points(points[:1], ACCURACY) == {"ref1": 0, "ref2": 0, "ref3": 0}


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_reference_points_of_an_error_do_not_depend_on_its_unit(unit):
    errors = {1000: 5, 600: 5.1, 500: 5.11, 700: 5.5, 250: 5.4, 100: 9}
    points = [FrontPoint(mults, unit * error) for mults, error in errors.items()]
    assert front(points, RMSE) == [5, 4, 2, 1, 0]
    assert reference_points(points, RMSE) == {"ref1": 0, "ref2": 1, "ref3": 4}


def test_a_trial_is_validated_on_every_sample_of_a_rare_class(digits):
    """The only samples of class 1 lie past the first thousand, which are all that a short trial would take."""
    common, rare = (np.flatnonzero(digits.validation.targets == label) for label in (0, 1))
    dataset = replace(digits, validation=digits.validation.take(np.append(np.resize(common, 1100), rare)))
    dataset = replace(dataset, train=digits.train.take(np.flatnonzero(digits.train.targets == 0)))
    space = OpenSpace(digits.shape, 10, Limits())
    genome = space.random(np.random.default_rng(0), 5000)
    job = TrainingJob(round="trial", number=0, genome=genome, design=space.design(genome), recipe=Recipe(6))
    assert job.run(dataset, silent).figures["balanced_accuracy"] == 0.5


@pytest.mark.parametrize(("budget", "has_semi_finals"), [(40, False), (400, True)])
def test_the_rounds_are_given_no_more_than_the_budget(digits, budget, has_semi_finals):
    """Each of these trainings takes all the time that it may, on a clock that the test turns."""
    now = [time.monotonic()]

    def train(job):
        now[0] += min(job.recipe.seconds, job.deadline - time.time())
        return evaluated(job, made_up_loss(job))

    with patch("time.monotonic", lambda: now[0]):
        schedule = Schedule(Budget(budget, started=now[0]), 1, 50_000)
        dispatcher = instant_dispatcher(OpenSpace(digits.shape, 10, Limits(LIMIT)), train, schedule)
        journal = dispatcher.journal
        SuccessiveHalving(dispatcher, aims_at_ceiling=True).run()
        assert 0.9 * budget < schedule.elapsed < budget
    assert bool(journal.of("semi-final")) == has_semi_finals and len(journal.of("final")) == 4


def test_impossible_limits_are_refused(digits):
    with pytest.raises(BadInput, match="too short"):
        Budget.from_options(3, None)
    with pytest.raises(BadInput, match="too low"):
        evolve(digits, SearchSettings(limits=Limits(50)))
    with pytest.raises(BadInput, match="no template"):
        evolve(digits, SearchSettings(template="x"))


@pytest.mark.parametrize(("teacher_loss", "distils"), [(0.01, True), (9.0, False)])
def test_finalists_learn_from_teachers_that_validate_better(teacher_loss, distils):
    jobs, journal = played(lambda job: teacher_loss if job.round == "teacher" else made_up_loss(job), 10, samples=8000)
    teachers, finalists = ([job for job in jobs if job.round == name] for name in ("teacher", "final"))
    assert len(teachers) == 2 and costs(teachers[0].design.graph).mults > 2 * LIMIT
    assert {job.teacher is not None and job.teacher.item() for job in finalists} == {distils and 0.5}
    assert Journal(journal._connection).of("teacher")[1].scores == 1


@pytest.mark.parametrize(("teacher_loss", "epochs"), [(0.01, 600), (9.0, 150)])
def test_only_finalists_with_a_teacher_go_on_for_longer_when_there_is_time(teacher_loss, epochs):
    jobs = []

    def train(job):
        jobs.append(job)
        return replace(evaluated(job, teacher_loss), scores=np.zeros(1, np.float16))

    space = OpenSpace(Shape(28, 28, 1), 10, Limits(LIMIT))
    dispatcher = instant_dispatcher(space, train, Schedule(Budget(900), 2, 50_000))
    dispatcher.journal.add(
        Evaluation("semi-final", 0, space.smallest, loss=1, figures={"accuracy": 0.5}, epochs_per_second=1)
    )
    train_finalists(dispatcher, [space.smallest])
    assert (jobs[-1].round, jobs[-1].recipe.epochs) == ("final", epochs)


def test_a_job_that_begins_when_its_time_is_nearly_up_fails_at_once(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    job = TrainingJob(
        round="final",
        number=0,
        genome=space.smallest,
        design=space.design(space.smallest),
        recipe=Recipe(9, 60),
        deadline=time.time() + 5,
    )
    assert job.run(digits, silent) == job.failure()
