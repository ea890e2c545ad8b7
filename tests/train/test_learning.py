"""Each task learns from arrays as a user has them, and its integers keep what it learnt."""

import numpy as np
import pytest
from evo_export.core import BadInput, Conv, Shape
from evo_export.core.tasks.anomaly import SYNTHETIC
from evo_export.data import TaskChoice, load_dataset
from evo_export.data.corruptions import corrupted
from evo_export.quant import quantised_model
from evo_export.train import TEMPLATES, Recipe, fit
from evo_export.train.binning import fitted_bins
from evo_export.train.templates import chained
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import seeds


def dataset_of(tmp_path, choice=None, **arrays):
    np.savez(tmp_path / "d.npz", **arrays)
    return load_dataset(tmp_path / "d.npz", task=choice)


def learnt(dataset, graph, epochs):
    model = quantised_model(fit(graph, dataset, Recipe(epochs), seed=0).network, dataset, 0)
    scores = model.scores(model.network.encoding.rounded(dataset.test.inputs))
    return model, dataset.figures(scores, dataset.test.targets)


def test_two_targets_in_far_apart_units_are_both_learnt_steps_and_all(tmp_path):
    x = np.random.default_rng(0).uniform(0, 1, (1500, 3)) * [1000, 0.01, 1] + [5000, 0, 0]
    y = np.c_[1e6 + 300 * x[:, 0], 1e-3 * (x[:, 1] > 0.005) + 1e-3 * x[:, 2]]
    dataset = dataset_of(tmp_path, x_train=x, y_train=y)
    _, figures = learnt(dataset, TEMPLATES["table-mlp"].original(dataset.shape, 2), 30)
    assert (np.array(list(figures["rmse_by_target"].values())) < [0.05, 0.2] * y.std(axis=0)).all()


def test_a_rare_class_is_found(tmp_path):
    rng = np.random.default_rng(0)
    y = (rng.random(8000) < 0.02) * 1
    dataset = dataset_of(tmp_path, x_train=rng.normal(0, 1, (8000, 4)) + 1.3 * y[:, None], y_train=y)
    model, figures = learnt(dataset, chained(dataset.shape, [], [8], 2), 5)
    # The best that can be had is 90% of each class. Training for accuracy finds about 40% of the rare one.
    assert model.origin.metric == "balanced_accuracy" and min(figures["recall"].values()) > 0.75


def test_each_axis_of_a_sensor_has_its_own_scale_and_is_padded_with_zero(tmp_path):
    rng = np.random.default_rng(0)
    pitch = rng.integers(0, 2, 500)
    x = rng.normal(0, 1, (500, 2, 40)) * np.array([0.002, 300])[:, None]
    x[:, 0] += 0.01 * np.sin(np.arange(40) * (0.4 + pitch[:, None]) + rng.uniform(0, 7, (500, 1)))
    dataset = dataset_of(tmp_path, x_train=x, y_train=pitch)
    model, figures = learnt(dataset, chained(dataset.shape, [Conv("conv", (), ((1, 5),) * 6)], [], 2), 15)
    assert dataset.shape == Shape(1, 40, 2) and figures["accuracy"] > 0.95
    network = model.network
    assert (network.parameters["conv"].pad == network.encoding.encode(np.zeros((1, 2)))).all()


def test_a_detector_never_trains_on_an_anomaly_and_keeps_its_false_alarms_few(tmp_path):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(3000) < 0.1, "worn", "fine")
    x = rng.normal(0, 1, (3000, 1)) * [1, 50, 0.01] + rng.normal(0, 0.1, (3000, 3)) * [1, 50, 0.01]
    x[y == "worn", 1] += 80  # each column is still in its usual range, but they no longer agree
    dataset = dataset_of(tmp_path, TaskChoice("anomaly"), x_train=x, y_train=y)
    x[y == "worn"] += 7
    assert (
        dataset_of(tmp_path, TaskChoice("anomaly"), x_train=x, y_train=y).train.inputs == dataset.train.inputs
    ).all()
    model, figures = learnt(dataset, chained(dataset.shape, [], [48, 24], 2), 4)
    assert model.task.normal == "fine" and figures["auc"] > 0.93
    assert model.origin.validation["false_alarm_rate"] <= 0.01
    assert figures["false_alarm_rate"] < 0.04 and figures["detection_rate"] > 0.7


def test_without_real_anomalies_the_validation_figure_says_that_they_are_made_up(tmp_path):
    dataset = dataset_of(tmp_path, TaskChoice("anomaly"), x=np.random.default_rng(0).normal(0, 1, (200, 3)))
    assert dataset.metric.key == "synthetic_auc" and SYNTHETIC not in dataset.test.targets
    with pytest.raises(BadInput, match="too few"):
        dataset_of(tmp_path, TaskChoice("anomaly"), x=np.eye(5))


@settings(max_examples=20)
@given(seeds, st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([np.uint8, np.float32]))
def test_samples_of_any_shape_are_corrupted_within_their_range(seed, shape, dtype):
    rng = np.random.default_rng(seed)
    normal = rng.uniform(100, 150, (7, *shape)).astype(dtype)
    made = corrupted(normal, 700, rng)
    assert (made.shape, made.dtype) == ((700, *shape), dtype) and 0 <= made.min() < 90 < 160 < made.max() <= 255


def test_every_column_that_varies_gets_a_bin_and_the_rest_go_where_there_are_values():
    rng = np.random.default_rng(0)
    columns = np.c_[rng.uniform(0, 255, 500), 255.0 * (rng.random(500) < 0.02), np.full(500, 7.0)]
    bins = fitted_bins(columns[:, None, None], units=12)
    assert np.count_nonzero(bins.weights[:, 0, 0], axis=0).tolist() == [11, 1, 0]
