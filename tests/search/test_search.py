import csv
import math

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BOARDS, BadInput, Shape, load_model
from evo_export.core.costs import costs
from evo_export.search import evolve
from evo_export.search.front import Point, front, reference_points
from evo_export.search.genome import REMOVED, SHAPES, Space
from evo_export.search.nsga import predicted_front
from evo_export.search.schedule import Schedule
from evo_export.search.surrogate import Surrogate
from evo_export.train import TEMPLATES
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import seeds

MNIST = Shape(28, 28, 1)


def test_the_genome_is_the_thesis_one():
    space = Space(TEMPLATES["lenet"], MNIST, 10)
    assert sorted(SHAPES) == [(height, width) for height in (1, 3, 5) for width in (1, 3, 5)]
    genome = space.uniform(SHAPES.index((5, 5)))
    assert len(genome) == 32 + 64 + 1 and space.graph(genome) == TEMPLATES["lenet"].original(MNIST, 10)
    genome[:2] = REMOVED
    assert len(space.graph(genome).layers[0].kernels) == 30


@settings(max_examples=25)
@given(seeds, st.sampled_from(["lenet", "five-layer", "six-layer"]), st.integers(3000, 3_000_000))
def test_every_child_stays_within_the_limit_and_leaves_its_parent_alone(seed, net, limit):
    space, rng = Space(TEMPLATES[net], MNIST, 10, limit), np.random.default_rng(seed)
    parent = space.repair(space.random(rng), rng)
    before = parent.copy()
    child = space.repair(space.mutate(parent, rng), rng)
    assert max(costs(space.graph(genome)).mults for genome in (parent, child)) <= limit
    assert (parent == before).all()


def test_nsga_finds_better_nets_than_it_started_from():
    space, rng = Space(TEMPLATES["lenet"], MNIST, 10, 700_000), np.random.default_rng(0)

    def true_loss(genome):
        shapes = space.graph(genome).shapes
        return math.prod(shapes[name].channels for name in ("conv1", "conv2", "dense1")) ** -0.1

    start = [space.repair(space.random(rng), rng) for _ in range(30)]
    surrogate = Surrogate([space.graph(genome) for genome in start], list(map(true_loss, start)))
    found = predicted_front(space, surrogate, start, rng, generations=30, caution=0)
    predicted = surrogate.loss([space.graph(genome) for genome in found], 0)
    assert (np.diff(predicted) < 0).all()
    assert true_loss(found[-1]) < min(map(true_loss, start))


def test_reference_points():
    points = [Point(1000, 0.935), Point(600, 0.932), Point(700, 0.92), Point(250, 0.925), Point(100, 0.88)]
    assert front(points) == [4, 3, 1, 0]
    assert reference_points(points) == {"ref1": 0, "ref2": 1, "ref3": 3}
    assert reference_points(points[:1]) == {"ref1": 0, "ref2": 0, "ref3": 0}


def test_the_schedule_hands_out_no_more_than_the_budget():
    schedule = Schedule.for_budget(1200, workers=2, training_images=55_000, started=0)
    assert schedule.trials * schedule.trial_seconds / 2 == pytest.approx(300)
    fresh = Schedule(900, 80, 2, 55_000)
    assert 850 < 2 * fresh.finalist_seconds(waiting=4) < 900


@pytest.mark.parametrize(
    ("limits", "message"), [({"budget": 3}, "too short"), ({"max_mults": 50}, "too low"), ({"net": "x"}, "no template")]
)
def test_impossible_limits_are_refused(digits, limits, message):
    with pytest.raises(BadInput, match=message):
        evolve(digits, **limits)


@pytest.mark.slow
def test_a_search_repeats_exactly_and_is_not_replaced_by_another(tmp_path):
    first, _ = (flow.search("digits", tmp_path / name, evaluations=10, max_mults=9000) for name in "ab")
    assert (tmp_path / "a" / "ref2.pt").read_bytes() == (tmp_path / "b" / "ref2.pt").read_bytes()
    rows = list(csv.DictReader((tmp_path / "a" / "front.csv").open()))
    assert first["evaluations"] == 10 and all(int(row["mults"]) <= 9000 for row in rows)
    assert load_model(first["ref1"]["model"]).origin.validation_accuracy > 0.95
    with pytest.raises(BadInput, match="different --seed"):
        flow.search("digits", tmp_path / "a", evaluations=10, max_mults=9000, seed=1)
    (tmp_path / "a" / "trials.csv").unlink()
    assert flow.search("digits", tmp_path / "a", evaluations=10, max_mults=9000, board="ulx3s-85f") == first
    (tmp_path / "a" / "ref3.pt").unlink()
    with pytest.raises(BadInput, match=r"lacks ref3\.pt"):
        flow.search("digits", tmp_path / "a", evaluations=10, max_mults=9000)


def test_the_planner_decides_what_fits_a_board():
    space = Space(TEMPLATES["lenet"], MNIST, 10, board=BOARDS["icebreaker"])
    assert space.fits(space.smallest) and not space.fits(space.uniform(SHAPES.index((3, 3))))
