import json
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest
from evo_export.core import Shape
from evo_export.core.encoding import PIXELS, Numbers
from evo_export.core.tasks import Anomaly, Classify, Regress
from evo_export.search.breeding import Breeder
from evo_export.search.genome import SHAPES, SQUARES, Genome
from evo_export.search.prior import Prior
from evo_export.search.schedule import Budget, Schedule
from evo_export.search.spaces import Limits, OpenSpace, TemplateSpace
from evo_export.search.surrogate import Surrogate, features, log_mults
from evo_export.train import TEMPLATES
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import seeds

MNIST = Shape(28, 28, 1)


@pytest.fixture(scope="module")
def prior():
    return Prior()


def test_it_ranks_nets_of_equal_cost_on_a_dataset_that_it_has_forgotten(prior):
    lines = map(json.loads, files("evo_export.search").joinpath("prior.jsonl").read_text().splitlines())
    losses, plain = zip(*(line[2:] for line in lines if line[0] == "fashion-mnist"), strict=True)
    nets = [features(OpenSpace(MNIST, 10, Limits()).graph(Genome.from_plain(each))) for each in plain]
    costs = log_mults(nets)
    excess = np.log(losses) - np.polyval(np.polyfit(costs, np.log(losses), 1), costs)
    unseen, seen = (np.corrcoef(each.quality(nets) - costs, excess)[0, 1] for each in (Prior("fashion-mnist"), prior))
    assert seen < unseen < -0.5


@settings(max_examples=12)
@given(seeds, st.integers(20, 48), st.integers(20, 48), st.integers(1, 4), st.integers(1, 2000), st.booleans())
def test_its_nets_keep_to_any_limit_and_shapes(prior, seed, height, width, channels, factor, squares):
    space = OpenSpace(Shape(height, width, channels), 37, Limits(), SQUARES if squares else SHAPES)
    space.limits = Limits(limit := factor * space.mults(space.smallest))
    for genome in Breeder(space, limit / 5, prior).bred([], [limit] * 2, [], 0, np.random.default_rng(seed)):
        assert space.mults(genome) <= limit and space.normalised(genome) == genome
        assert {kernel for block in genome.blocks for kernel in block.kernels} <= set(space.shapes)


def test_it_is_kept_to_short_searches_of_free_nets_that_classify_pictures_like_those_measured():
    def suits(shape=MNIST, task=None, encoding=PIXELS, space=None, seconds=90, evaluations=None):
        dataset = SimpleNamespace(shape=shape, task=task or Classify(("a", "b")), encoding=encoding)
        schedule = Schedule(Budget(seconds, evaluations), 2, 50_000)
        return Prior.suits(dataset, space or OpenSpace(shape, 10, Limits()), schedule)

    assert suits()
    assert not any(suits(shape) for shape in (Shape(8, 8, 1), Shape(1, 40, 3), Shape(96, 96, 3)))
    assert not suits(task=Anomaly()) and not suits(task=Regress(("y",), (0,), (1,)))
    assert not suits(encoding=Numbers((0,), (1,)))
    assert not suits(space=TemplateSpace(TEMPLATES["lenet"], MNIST, 10, Limits()))
    assert not suits(seconds=900) and not suits(seconds=np.inf, evaluations=8)


@pytest.mark.parametrize("slope", [-0.5, 0.5])
def test_the_surrogate_follows_the_trials_whatever_was_known_before(prior, slope):
    space, rng = OpenSpace(MNIST, 10, Limits()), np.random.default_rng(0)
    nets = [features(space.graph(space.random(rng, 50_000))) for _ in range(80)]
    losses = np.exp(slope * (prior.quality(nets) - 11))
    predicted = Surrogate(nets[:40], losses[:40], prior.quality).loss(nets[40:])
    assert np.corrcoef(predicted, losses[40:])[0, 1] > 0.7
