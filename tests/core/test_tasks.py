from dataclasses import replace

import numpy as np
import pytest
import torch
from evo_export.core import golden
from evo_export.core.model import model_from_bytes
from evo_export.core.tasks import METRICS, Anomaly, Classify, Regress, Several
from evo_export.core.tasks.anomaly import FALSE_ALARM_RATE, normal_limit, with_flag
from evo_export.core.vectors import synthetic_codes
from hypothesis import given
from hypothesis import strategies as st
from networks import as_model, chain, random_network, seeds
from sklearn import metrics

REGRESS = Regress(("kg", "mm"), (100.0, -3.0), (20.0, 0.5), name="size")
CLASSIFY = Classify(("a", "b"), name="kind")


def test_a_missed_rare_class_shows_in_the_metric_and_its_recall():
    labels = np.array([0] * 98 + [1] * 2)
    scores = np.eye(2)[[0] * 99 + [1]]
    assert CLASSIFY.metric(labels, labelled=True).key == "balanced_accuracy"
    assert CLASSIFY.figures(scores, labels) == {
        "accuracy": 0.99,
        "balanced_accuracy": 0.75,
        "recall": {"a": 1, "b": 0.5},
    }
    weights = CLASSIFY.sample_weights(labels)
    assert weights[labels == 0].sum() == pytest.approx(weights[labels == 1].sum())
    assert CLASSIFY.sample_weights(labels[94:]) is None and CLASSIFY.metric(labels[94:], True).key == "accuracy"


def test_a_regressor_answers_and_is_measured_in_the_users_units():
    scores, targets = np.array([[1.0, 0], [0, -2]]), np.array([[123.0, -3], [97, -4]])
    assert REGRESS.decode(scores) == [{"values": [120, -3]}, {"values": [100, -4]}]
    figures = REGRESS.figures(scores, targets)
    assert figures["rmse_by_target"] == {"kg": 3, "mm": 0}
    assert figures["rmse"] == pytest.approx(metrics.mean_squared_error(targets, REGRESS.answers(scores)) ** 0.5)
    described = REGRESS.describe(score_step=0.01)
    assert described["offset"] + described["scale"] * np.array([100, 0]) == pytest.approx([120, -3])


def test_a_loss_is_in_points_of_a_share_and_in_percent_of_an_error():
    assert METRICS["accuracy"].lost(0.9, 0.88) == pytest.approx(2)
    assert METRICS["rmse"].lost(4.0, 4.2) == pytest.approx(5)
    assert METRICS["rmse"].lost(4.0, 3.0) < 0


@given(seeds)
def test_the_auc_is_scikit_learns_with_ties_too(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.integers(0, 2, 50)]
    scores = (rng.integers(0, 6, (52, 2)) + labels[:, None]).astype(float)
    assert Anomaly().figures(scores, labels)["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores[:, 0]))


@given(seeds, st.floats(0, 1), st.sampled_from([-1, 0, 1, 10**5, -(10**5)]))
def test_the_flag_is_exactly_whether_the_score_is_above_the_threshold(seed, place, offset):
    network = random_network(chain((3, 3, 2), 7, 2), seed, wild=True)
    codes = synthetic_codes(network, 60)
    before = golden.run(network, codes)[:, 0]
    threshold = int(np.quantile(before, place, method="nearest")) + offset
    score, flag = golden.run(with_flag(network, threshold), codes).T
    assert (score == before).all() and (flag == (score > threshold)).all()


@pytest.mark.parametrize("count", [5, 20, 98, 99, 500])
def test_the_threshold_keeps_false_alarms_near_their_aim_however_few_samples_are_held_out(count):
    scores = np.random.default_rng(0).normal(300, 1000, (300, count + 200)).astype(np.int64)
    rate = np.mean([(row[count:] > normal_limit(row[:count])).mean() for row in scores])
    assert 0.4 * FALSE_ALARM_RATE < rate < 1.4 * FALSE_ALARM_RATE
    assert normal_limit(np.array([7])) == 7


def test_clipping_a_detectors_highest_scores_counts_as_a_loss_though_it_keeps_the_auc():
    targets = np.repeat([0, 1], 200)
    teacher = (np.random.default_rng(0).normal(size=400) + 4 * targets)[:, None].repeat(2, axis=1)
    clipped = teacher.clip(max=2.6)
    assert Anomaly().figures(clipped, targets)["auc"] > Anomaly().figures(teacher, targets)["auc"] - 0.005
    assert Anomaly().expected_loss(clipped, teacher, targets, METRICS["auc"]) > 5
    assert Anomaly().expected_loss(3 * teacher + 7, teacher, targets, METRICS["auc"]) == pytest.approx(0)


def test_a_constant_target_gets_no_scale_from_round_off():
    assert Regress.fitted(["hz"], np.full((272, 1), 1e9 + 0.1)).scale == (1,)


def test_several_outputs_are_each_decoded_and_each_held_to_the_teacher():
    task, scores = Several((CLASSIFY, REGRESS)), np.array([[0.0, 1, 1, 0]])
    assert task.decode(scores) == [{"class": "b", "outputs": {"kind": {"class": "b"}, "size": {"values": [120, -3]}}}]
    strayed = scores + np.array([0, 0, 0, 0.5])
    assert task.divergence(torch.tensor(strayed), torch.tensor(scores)) > 0
    assert task.expected_loss(strayed, scores, np.array([1]), METRICS["accuracy"]) == pytest.approx(18.3, abs=0.01)
    assert not task.shifts_together


@pytest.mark.parametrize("task", [REGRESS, Anomaly("fine", 1.5), Several((CLASSIFY, REGRESS))])
def test_a_task_survives_the_model_file(task):
    model = replace(as_model(random_network(chain((2, 2, 1), task.width))), task=task, score_step=0.125)
    loaded = model_from_bytes(model.to_bytes())
    assert (loaded.task, loaded.score_step) == (task, 0.125)
