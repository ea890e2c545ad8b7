import math
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from evo_export.core import BadInput, Shape
from evo_export.core.costs import costs
from evo_export.core.system.progress import silent
from evo_export.search import evolve
from evo_export.search.experience import Experience
from evo_export.search.front import Point, front, reference_points
from evo_export.search.halving import Halving
from evo_export.search.journal import Journal
from evo_export.search.nsga import generations
from evo_export.search.rounds import Rounds
from evo_export.search.schedule import Schedule
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.search.training import Job
from evo_export.search.workers import Workers
from evo_export.train import Recipe

LIMIT = 200_000


def made_up_loss(job):
    """Best with much work, of which half is in the first dense layer's 64 units."""
    dense = next(layer for layer in job.graph.layers if hasattr(layer, "units"))
    mults = OpenSpace(job.graph.input_shape, 10, Limits()).mults(job.genome)
    return mults**-0.1 * (1 + 0.1 * math.log(dense.units / 400) ** 2)


def played(loss, evaluations=40, journal=None, progress=silent, may_mirror=False, images=50_000, experience=None):
    """A search whose trainings are a formula."""
    jobs, journal = [], journal or Journal.in_memory()

    def submit(job):
        jobs.append(job)
        found, future = loss(job), Future()
        future.set_result(job.scored(found, 1 / (1 + found), 1, scores=np.full(1, job.number, np.float16)))
        return future

    space, schedule = OpenSpace(Shape(28, 28, 1), 10, Limits(LIMIT)), Schedule(math.inf, evaluations, 2, images)
    rounds = Rounds(space, schedule, Workers(submit, lambda: 2), journal, 0, progress)
    Halving(rounds, True, may_mirror, experience).run()
    return jobs, journal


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


def test_trials_overrule_an_experience_that_misleads():
    """The nets that did well before have far fewer units than this loss wants."""
    jobs, _ = played(made_up_loss, experience=Experience())
    finalist = next(job for job in jobs if job.round == "final")
    assert made_up_loss(finalist) < min(map(made_up_loss, jobs[:16]))


@pytest.mark.parametrize("experienced", [False, True])
def test_a_stopped_search_repeats_no_training_and_ends_the_same(experienced):
    play = partial(played, evaluations=20, experience=Experience() if experienced else None)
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


@pytest.mark.parametrize(("factor", "mirrored"), [(0.9, True), (1, False), (1.5, False)])
def test_finalists_are_mirrored_only_if_that_validates_better(factor, mirrored):
    jobs, _ = played(lambda job: made_up_loss(job) * (factor if job.recipe.mirror else 1), 15, may_mirror=True)
    assert {job.recipe.mirror for job in jobs if job.round == "final"} == {mirrored}


def test_a_candidate_that_diverges_is_scored_as_failed(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    genome = space.random(np.random.default_rng(0), 5000)
    job = Job("final", 0, genome, space.graph(genome), Recipe(1, learning_rate=1e30), 0, Limits())
    assert job.run(digits, silent) == job.failed()
    assert replace(job, recipe=Recipe(3)).run(digits, silent).accuracy > 0.8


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
    points = [Point(1000, 0.935), Point(600, 0.932), Point(700, 0.92), Point(250, 0.925), Point(100, 0.88)]
    assert front(points) == [4, 3, 1, 0]
    assert reference_points(points) == {"ref1": 0, "ref2": 1, "ref3": 3}
    assert reference_points(points[:1]) == {"ref1": 0, "ref2": 0, "ref3": 0}


@pytest.mark.parametrize(("budget", "has_semi_finals"), [(40, False), (400, True)])
def test_the_rounds_are_given_no_more_than_the_budget(digits, budget, has_semi_finals):
    """Each of these trainings takes all the time that it may, on a clock that the test turns."""
    now = [time.monotonic()]

    def submit(job):
        now[0] += min(job.recipe.seconds, job.deadline - time.time())
        future = Future()
        future.set_result(job.scored(made_up_loss(job), 0.5, 1))
        return future

    with patch("time.monotonic", lambda: now[0]):
        schedule, space = Schedule(budget, None, 1, 50_000, now[0]), OpenSpace(digits.shape, 10, Limits(LIMIT))
        journal = Journal.in_memory()
        Halving(Rounds(space, schedule, Workers(submit, lambda: 1), journal, 0, silent), True, False).run()
        assert 0.9 * budget < schedule.elapsed < budget
    assert bool(journal.of("semi-final")) == has_semi_finals and len(journal.of("final")) == 4


@pytest.mark.parametrize(
    ("limits", "message"), [({"budget": 3}, "too short"), ({"max_mults": 50}, "too low"), ({"net": "x"}, "no template")]
)
def test_impossible_limits_are_refused(digits, limits, message):
    with pytest.raises(BadInput, match=message):
        evolve(digits, **limits)


@pytest.mark.parametrize(("teacher_loss", "distils"), [(0.01, True), (9.0, False)])
def test_finalists_learn_from_teachers_that_validate_better(teacher_loss, distils):
    jobs, journal = played(lambda job: teacher_loss if job.round == "teacher" else made_up_loss(job), 10, images=8000)
    teachers, finalists = ([job for job in jobs if job.round == name] for name in ("teacher", "final"))
    assert len(teachers) == 2 and costs(teachers[0].graph).mults > 2 * LIMIT
    assert {job.teacher is not None and job.teacher.item() for job in finalists} == {distils and 0.5}
    assert Journal(journal._connection).of("teacher")[1].scores == 1


def test_a_job_that_begins_when_its_time_is_nearly_up_fails_at_once(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    job = Job(
        "final", 0, space.smallest, space.graph(space.smallest), Recipe(9, 60), 0, Limits(), deadline=time.time() + 5
    )
    assert job.run(digits, silent) == job.failed()
