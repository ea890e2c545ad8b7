from dataclasses import replace

import numpy as np
import pytest
from evo_export.core.system.progress import silent
from evo_export.core.tasks.metrics import ACCURACY
from evo_export.search.choosing import cross_validate, gap, is_within_noise
from evo_export.search.front import FrontPoint, reference_points
from evo_export.search.genome import Genome
from evo_export.search.job import FOLDS, fold_split
from evo_export.search.journal import Evaluation
from evo_export.search.schedule import Budget, Schedule
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.train import Recipe
from searches import instant_dispatcher


def scores(targets, wrong):
    answers = targets.copy()
    answers[wrong] = (answers[wrong] + 1) % 10
    return np.eye(10)[answers]


def finalist(dataset, units, wrong):
    targets = dataset.validation.targets
    found = scores(targets, wrong)
    figures = {"accuracy": dataset.measure(found, targets)}
    return Evaluation("final", 0, Genome((), (units,)), 1, figures, epochs_per_second=100, scores=found)


def test_the_noise_is_that_of_the_samples_on_which_two_nets_differ(digits):
    targets = digits.train.targets
    found = gap(digits, scores(targets, slice(100)), scores(targets, slice(10, 115)), targets)
    point = 100 / len(targets)
    assert found.lost == pytest.approx(5 * point) and found.noise == pytest.approx(1.28 * 25**0.5 * point, rel=0.2)


@pytest.mark.parametrize(("wrong", "ref2"), [(slice(4), 0), (slice(10), 1)])
def test_one_validation_image_does_not_decide_ref2_but_seven_do(digits, wrong, ref2):
    nets = finalist(digits, 8, wrong), finalist(digits, 64, slice(3))
    points = [FrontPoint(net.genome.units[0], net.figures["accuracy"]) for net in nets]
    assert reference_points(points, ACCURACY)["ref2"] == 1
    chosen = reference_points(points, ACCURACY, lambda best, other: is_within_noise(digits, nets[best], nets[other]))
    assert chosen["ref2"] == ref2


def test_the_folds_hold_out_each_training_sample_once(digits):
    numbered = replace(digits, train=digits.train._replace(inputs=np.arange(len(digits.train.targets))))
    folds = [fold_split(numbered, fold) for fold in range(FOLDS)]
    assert sorted(np.concatenate([each.validation.inputs for each in folds])) == list(numbered.train.inputs)
    assert not any(set(each.train.inputs) & set(each.validation.inputs) for each in folds)


@pytest.mark.parametrize(("cheap_errors", "is_as_good"), [(3, True), (12, False)])
def test_folds_settle_what_a_small_validation_split_cannot(digits, cheap_errors, is_as_good):
    poor, cheap, best = (finalist(digits, units, slice(wrong)) for units, wrong in ((8, 40), (16, 4), (64, 3)))

    def train(job):
        targets = fold_split(digits, job.number % FOLDS).validation.targets
        found = scores(targets, slice(3 if job.genome == best.genome else cheap_errors))
        return Evaluation(job.round, job.number, job.genome, 1, scores=found)

    dispatcher = instant_dispatcher(OpenSpace(digits.shape, 10, Limits()), train, Schedule(Budget(600), 2, 1200))
    cross_validate(dispatcher, digits, [poor, cheap, best])
    folds = list(dispatcher.journal.of("fold").values())
    assert {each.genome for each in folds} == {cheap.genome, best.genome} and is_within_noise(digits, best, cheap)
    assert is_within_noise(digits, best, cheap, folds) == is_as_good


def test_a_fold_is_trained_without_its_samples_and_scores_them(digits):
    space = OpenSpace(digits.shape, 10, Limits())
    dispatcher = instant_dispatcher(space, lambda job: job.run(digits, silent), Schedule(Budget(600), 2, 1200))
    dispatcher.begin("fold", 1)
    dispatcher.submit(1, Genome((), (32,)), Recipe(3))
    dispatcher.wait_for_all()
    [fold] = dispatcher.journal.evaluations
    assert digits.measure(fold.scores, fold_split(digits, 1).validation.targets) == fold.figures["accuracy"] > 0.8
