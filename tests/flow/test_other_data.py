"""A detector or a regressor with data that is laid out otherwise than the data it was made with."""

import numpy as np
import pytest
from evo_export import flow
from evo_export.core.errors import BadInput
from evo_export.data import TaskChoice, load_dataset

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(300, 3))
STRANGE = RNG.normal(size=(120, 3)) + np.array([5, -5, 0])


def arrays(folder, **contents):
    np.savez(folder / "data.npz", **contents)
    return folder / "data.npz"


def table(folder, names, rows):
    np.savetxt(folder / "data.csv", rows, delimiter=",", header=names, comments="")
    return folder / "data.csv"


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    return flow.train(table(folder, "a,b,c", NORMAL[:260]), folder / "model.pt", task="anomaly", epochs=1)["model"]


def test_anomalies_may_lie_in_the_test_part_alone(tmp_path):
    test_labels = np.repeat(["fine", "bent", "worn"], [40, 60, 60])
    test = np.vstack([NORMAL[260:], STRANGE])
    data = arrays(tmp_path, x_train=NORMAL[:260], y_train=["fine"] * 260, x_test=test, y_test=test_labels)
    dataset = load_dataset(data, task=TaskChoice("anomaly"))
    assert dataset.read.normal == "fine" and dataset.metric.key == "synthetic_auc"
    assert (dataset.test.targets == (test_labels != "fine")).all()


@pytest.mark.parametrize(
    ("labels", "counts", "normal"),
    [
        (["Good", "worn"], [30, 270], "Good"),
        ([-1, 1], [30, 270], "1"),
        ([0, 1], [270, 30], "0"),
        ([0, 1], [30, 270], None),
        (["a", "b"], [140, 160], None),
    ],
)
def test_the_normal_class_is_asked_for_where_it_is_in_doubt(tmp_path, labels, counts, normal):
    data = arrays(tmp_path, X=NORMAL, y=RNG.permutation(np.repeat(labels, counts)))
    if normal:
        assert load_dataset(data, task=TaskChoice("anomaly")).task.normal == normal
    else:
        with pytest.raises(BadInput, match="give --normal one of"):
            load_dataset(data, task=TaskChoice("anomaly"))


def test_a_detector_is_tested_on_mostly_anomalies_and_a_few_normal_samples(detector, tmp_path):
    data = table(tmp_path, "a,b,c,state", np.c_[np.vstack([NORMAL[-4:], STRANGE]), np.repeat([7, 8], [4, 120])])
    with pytest.raises(BadInput, match="add --label-column"):
        flow.evaluate(detector, data, normal=7)
    with pytest.raises(BadInput, match="give --normal one of 7, 8"):
        flow.evaluate(detector, data, label_column="state")
    result = flow.evaluate(detector, data, label_column="state", normal=7)
    assert result["auc"] > 0.95 and result["detection_rate"] > 0.9


def test_anomalies_without_labels_never_set_a_threshold(detector, tmp_path):
    data = table(tmp_path, "a,b,c", STRANGE)
    for command in (flow.quant, flow.prune):
        with pytest.raises(BadInput, match=r"the model flags \d+% of them"):
            command(detector, data, tmp_path / "new.pt")


def test_targets_are_matched_by_name(tmp_path):
    data = table(tmp_path, "a,b,c,near,far", np.c_[NORMAL, NORMAL[:, 0] / 2, 1e9 + NORMAL[:, 1]])
    model = flow.train(data, tmp_path / "model.pt", label_column="near,far", epochs=20)["model"]
    errors = flow.evaluate(model, data, label_column="far,near")["rmse_by_target"]
    assert errors["near"] < 0.3 and errors["far"] < 0.6


def test_a_target_too_large_to_square_is_refused(tmp_path):
    with pytest.raises(BadInput, match="as large as"):
        load_dataset(arrays(tmp_path, X=NORMAL, y=1e200 * NORMAL[:, 0]), task=TaskChoice("regress"))
