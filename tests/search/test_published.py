import math

import numpy as np
import pytest
from evo_export.core import BadInput, Shape
from evo_export.core.costs import costs
from evo_export.core.tasks.metrics import RMSE
from evo_export.search import Budget, PublishedMethod, SearchSettings, evolve
from evo_export.search.genome import SHAPES
from evo_export.search.spaces import Limits, TemplateSpace
from evo_export.train import TEMPLATES
from searches import evaluated, instant_dispatcher


def space_of(net, shape=(28, 28, 1)):
    return TemplateSpace(TEMPLATES[net], Shape(*shape), 10, Limits())


def test_the_defaults_are_the_thesis_s():
    assert vars(PublishedMethod()) == {"objectives": 2, "population": 25, "generations": 100, "epochs": 30}
    assert sorted(PublishedMethod().alleles) == [(height, width) for height in (1, 3, 5) for width in (1, 3, 5)]
    assert PublishedMethod(3).alleles == [*SHAPES, None] and PublishedMethod().trials == 25 + 2500


@pytest.mark.parametrize(
    ("net", "shape", "genes", "mults"),
    [
        ("lenet", (28, 28, 1), 96, 10_662_400),
        ("lenet", (32, 32, 3), 96, 15_564_800),
        ("five-layer", (32, 32, 3), 192, 64 * 9 * (1024 * 3 + 256 * 64 + 64 * 64)),
        ("six-layer", (32, 32, 3), 256, 64 * 9 * (1024 * 3 + 256 * 64 + 2 * 64 * 64)),
        ("vgg11", (32, 32, 3), 2752, 152_764_416),
    ],
)
def test_three_objectives_start_from_the_original_each_single_shape_and_random_nets(net, shape, genes, mults):
    space = space_of(net, shape)
    population = PublishedMethod(3).first_population(space, np.random.default_rng(0))
    assert space.graph(population[0]) == TEMPLATES[net].original(Shape(*shape), 10)
    assert (population[0].kernel_count, costs(space.graph(population[0])).conv_mults) == (genes, mults)
    assert set(population[:9]) == set(map(space.uniform, SHAPES)) and len(set(population)) == 25
    assert np.mean([genome.kernel_count for genome in population[9:]]) == pytest.approx(0.9 * genes, rel=0.03)


@pytest.mark.parametrize(("objectives", "changed", "removed"), [(2, 0.1 * 8 / 9, 0), (3, 0.1 * 9 / 10, 0.01)])
def test_a_tenth_of_the_genes_is_redrawn(objectives, changed, removed):
    space, rng = space_of("lenet"), np.random.default_rng(0)
    children = [PublishedMethod(objectives).mutate(space.uniform((5, 5)), space, rng) for _ in range(300)]
    kernels = [kernel for child in children for block in child.blocks for kernel in block.kernels]
    assert 1 - kernels.count((5, 5)) / (300 * 96) == pytest.approx(changed, rel=0.06)
    assert 1 - len(kernels) / (300 * 96) == pytest.approx(removed, rel=0.2)
    assert {child.units for child in children} == {(512,)}


def test_every_candidate_is_trained(digits):
    method = PublishedMethod(3, population=3, generations=2, epochs=0.3)
    found = evolve(digits, SearchSettings(method=method, budget=Budget(math.inf)))
    assert [round(each.evaluation.epochs, 1) for each in found.trials] == [0.3] * 9
    assert all(round(each.evaluation.epochs) == 1 for each in found.finalists) and len(found.references) == 3


def test_an_error_is_minimised_and_a_failure_is_no_perfect_net():
    def error(job):
        """It falls as the first layer gets more 3x3 kernels."""
        return math.inf if job.number % 5 == 4 else 900 - 20 * job.genome.blocks[0].kernels.count((3, 3))

    space = space_of("lenet", (8, 8, 1))
    dispatcher = instant_dispatcher(space, lambda job: evaluated(job, error(job), RMSE), metric=RMSE)
    ref1, *_ = PublishedMethod(population=10, generations=12).run_trials(dispatcher)
    trials = list(dispatcher.journal.of("trial").values())
    assert ref1 in [each.genome for each in trials if each.loss == min(other.loss for other in trials)]
    first, last = (np.median([each.loss for each in part]) for part in (trials[:10], trials[-10:]))
    assert last < first - 20


def test_settings_that_cannot_work_are_refused():
    for settings in ({"objectives": 4}, {"population": 1}, {"epochs": 0}):
        with pytest.raises(BadInput, match=next(iter(settings))):
            PublishedMethod(**settings)
