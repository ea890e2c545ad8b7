"""An imported model's outputs keep their meaning: its values, each of its heads, and the order of its classes."""

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BadInput, CheckFailed, load_model
from evo_export.importer import importing, outputs
from onnx_models import Net, run_file, save_data

FEATURES = 6
INPUTS = np.random.default_rng(0).normal(size=(1500, FEATURES)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=(len(INPUTS), 1))
ANIMALS = np.array(["zebra", "ant", "moose", "bee"])


def trunk(net, units=24):
    return net.Relu(net.dense(net.x, net.weights(units, FEATURES), net.rng.normal(0, 0.5, units)))


def regressor(tmp_path, ending=lambda net, x: x, width=1):
    """Its labels are its own values, with noise of a third of their spread."""
    net = Net("N", FEATURES)
    path = net.save(tmp_path / "m.onnx", {"price": ending(net, net.dense(trunk(net), net.weights(width, 24)))})
    (values,) = run_file(path, INPUTS)
    return path, save_data(tmp_path / "d.npz", INPUTS, values + values.std(axis=0) / 3 * NOISE), values


def predicted(tmp_path, model):
    np.save(tmp_path / "new.npy", INPUTS)
    return flow.predict(model, [tmp_path / "new.npy"])["predictions"]


def strayed(ours, theirs):
    return float((np.sqrt(np.square(np.array(ours) - theirs).mean(axis=0)) / theirs.std(axis=0)).max())


ENDINGS = {
    "none": lambda net, x: x,
    "large units": lambda net, x: net.Add(net.Mul(x, 3e4), 2e6),
    "tiny units": lambda net, x: net.Mul(x, 1e-6),
    "sigmoid": lambda net, x: net.Sigmoid(x),
    "scaled tanh": lambda net, x: net.Add(net.Mul(net.Tanh(x), 40.0), 7.0),
    "relu": lambda net, x: net.Relu(net.Add(x, 2.0)),
}


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_regressor_answers_in_its_own_units(tmp_path, ending, width):
    path, data, values = regressor(tmp_path, ENDINGS[ending], width)
    model = load_model(flow.quant(path, data, tmp_path / "m.pt", bits="C8F8")["model"])
    assert (model.task.kind, model.task.name) == ("regress", "price")
    assert strayed([each["values"] for each in predicted(tmp_path, model)], values) < 0.06
    own = np.sqrt(np.square(values[-500:] - np.load(data)["y_test"]).mean())
    assert flow.evaluate(model, data)["float_rmse"] == pytest.approx(own, rel=1e-3)


@pytest.mark.parametrize("ending", ["none", "sigmoid"])
@pytest.mark.parametrize("width", [1, 2])
def test_without_labels_the_task_is_asked_for(tmp_path, ending, width):
    path, _, values = regressor(tmp_path, ENDINGS[ending], width)
    np.save(tmp_path / "x.npy", INPUTS)
    with pytest.raises(BadInput, match="--task regress"):
        flow.evaluate(path, tmp_path / "x.npy")
    made = flow.quant(path, tmp_path / "x.npy", tmp_path / "m.pt", task="regress", bits="C8F8")
    assert strayed([each["values"] for each in predicted(tmp_path, made["model"])], values) < 0.06


def test_a_regressor_of_whole_numbers_is_not_taken_for_a_classifier_but_a_logit_is(tmp_path):
    net = Net("N", FEATURES)
    weights = np.eye(1, FEATURES)
    logit = net.save(tmp_path / "logit.onnx", {"y": net.dense(net.x, 4 * weights)})
    share = net.save(tmp_path / "share.onnx", {"y": net.dense(net.x, 0.4 * weights, 0.5)})
    two = save_data(tmp_path / "two.npz", INPUTS, (INPUTS[:, 0] > 0).astype(int))
    several = save_data(tmp_path / "several.npz", INPUTS, np.rint(4 * INPUTS[:, 0]).clip(-4, 4).astype(int))
    assert flow.evaluate(logit, two)["accuracy"] > 0.98
    for path, data in ((share, two), (logit, several)):
        with pytest.raises(BadInput, match="could be a classifier or a regressor"):
            flow.evaluate(path, data)
    assert flow.evaluate(share, two, task="regress")["rmse"] < 0.35


def test_labels_in_other_units_and_a_softmax_are_no_regression(tmp_path):
    path, data, values = regressor(tmp_path)
    with pytest.raises(BadInput, match="guessing the mean"):
        flow.evaluate(path, save_data(tmp_path / "other.npz", INPUTS, 50 + 10 * values))
    path, data, _ = regressor(tmp_path, lambda net, x: net.Softmax(x), width=3)
    with pytest.raises(BadInput, match="ends in Softmax"):
        flow.evaluate(path, data)


def test_values_that_are_folded_wrongly_fail_against_onnxruntime(tmp_path, monkeypatch):
    path, data, _ = regressor(tmp_path, ENDINGS["large units"])
    monkeypatch.setattr(importing, "with_tasks", lambda translated, tasks: (translated.network, tasks))
    with pytest.raises(CheckFailed, match="in the output 'price'"):
        flow.evaluate(path, data)


def several(tmp_path, branched=True):
    net = Net("N", FEATURES)
    hidden = trunk(net)
    branch = net.Relu(net.dense(hidden, net.weights(12, 24))) if branched else hidden
    animal = net.dense(hidden, 3 * net.weights(4, 24))
    heads = {
        "animal": animal,
        "weight": net.Add(net.Mul(net.dense(branch, net.weights(1, 12 if branched else 24)), 200.0), 900.0),
        "odd": net.Softmax(net.dense(hidden, 3 * net.weights(2, 24))),
        "number": net.ArgMax(animal, axis=1),
    }
    path = net.save(tmp_path / "m.onnx", heads)
    theirs = run_file(path, INPUTS)
    return path, save_data(tmp_path / "d.npz", INPUTS, theirs[0].argmax(axis=1)), theirs


@pytest.mark.parametrize(
    ("command", "options", "branched"),
    [
        (flow.quant, {"bits": "C8F8"}, True),
        (flow.quant, {"max_loss": 2, "fine_tune": 1}, False),
        (flow.prune, {"max_loss": 2, "bits": "C8F8"}, False),
    ],
)
def test_every_output_is_kept_and_held(tmp_path, command, options, branched):
    path, data, (animal, weight, odd, _) = several(tmp_path, branched)
    made = command(path, data, tmp_path / "m.pt", **options)
    answers = [each["outputs"] for each in predicted(tmp_path, made["model"])]
    assert list(answers[0]) == ["animal", "weight", "odd"]
    for name, theirs in (("animal", animal), ("odd", odd)):
        agreement = np.mean([int(each[name]["class"]) for each in answers] == theirs.argmax(axis=1))
        assert agreement > 0.96
    assert strayed([each["weight"]["values"] for each in answers], weight) < 0.12


def test_the_thesis_bins_evolve_for_the_outputs_without_labels_too(tmp_path):
    net = Net("N", FEATURES)
    heads = {
        "sign": net.dense(net.x, [[-1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]]),
        "sum": net.dense(net.x, [[0, *NOISE[:5, 0]]]),
    }
    path = net.save(tmp_path / "m.onnx", heads)
    data = save_data(tmp_path / "d.npz", INPUTS, (INPUTS[:, 0] > 0).astype(int))
    made = flow.quant(path, data, tmp_path / "m.pt", method="thesis", bits="W4B4", population=5, generations=100)
    sums = [each["outputs"]["sum"]["values"] for each in predicted(tmp_path, made["model"])]
    assert strayed(sums, run_file(path, INPUTS)[1]) < 0.3


def test_a_loss_in_an_output_without_labels_fails_by_its_name(tmp_path):
    net = Net("N", FEATURES)
    hidden = net.Relu(net.dense(net.x, [[1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0, 1, 1e-3, 0, 0, 0]], 5))
    heads = {"sign": net.dense(hidden, [[-9, 0, 0], [9, 0, 0]], [45, -45]), "gap": net.dense(hidden, [[0, -1, 1]])}
    data = save_data(tmp_path / "d.npz", INPUTS, (INPUTS[:, 0] > 0).astype(int))
    with pytest.raises(CheckFailed, match="in the output 'gap'"):
        flow.evaluate(net.save(tmp_path / "m.onnx", heads), data)


def detector(tmp_path, sign=1, width=1):
    """Its score is a sample's distance from 0, behind a Sigmoid."""
    net = Net("N", FEATURES)
    sizes = net.Relu(net.dense(net.x, np.vstack([np.eye(FEATURES), -np.eye(FEATURES)])))
    net.Sigmoid(net.dense(sizes, np.full((width, 2 * FEATURES), sign), -8 * sign))
    is_strange = np.arange(len(INPUTS)) % 8 == 0
    data = save_data(tmp_path / "d.npz", INPUTS * np.where(is_strange, 2.5, 1)[:, None], is_strange.astype(int))
    return net.save(tmp_path / "m.onnx"), data


@pytest.mark.parametrize(
    ("command", "options"),
    [
        (flow.quant, {}),
        (flow.quant, {"max_loss": 1, "fine_tune": 0.3}),
        (flow.quant, {"method": "thesis", "bits": "C8F4", "generations": 20, "population": 4}),
        (flow.prune, {"max_loss": 2}),
    ],
)
def test_a_model_with_one_score_becomes_a_detector(tmp_path, command, options):
    path, data = detector(tmp_path)
    result = flow.evaluate(command(path, data, tmp_path / "m.pt", task="anomaly", **options)["model"], data)
    assert result["auc"] > 0.9 and result["false_alarm_rate"] < 0.05 < result["detection_rate"]


@pytest.mark.parametrize(("options", "cause"), [({"sign": -1}, "negate it"), ({"width": 3}, "one score")])
def test_other_models_are_no_detectors(tmp_path, options, cause):
    with pytest.raises(BadInput, match=cause):
        flow.evaluate(*detector(tmp_path, **options), task="anomaly")


def classifier(tmp_path, metadata=None):
    """Its scores are in the order of `ANIMALS`, and it was trained on standardised values."""
    net = Net("N", FEATURES)
    net.dense(net.x, 5 * np.eye(4, FEATURES))
    raw = INPUTS * [1, 30, 0.1, 5, 1, 1] + [0, 100, 3, -20, 0, 0]
    data = save_data(tmp_path / "d.npz", raw, ANIMALS[INPUTS[:, :4].argmax(axis=1)])
    return net.save(tmp_path / "m.onnx", metadata=metadata), data


def test_a_scaling_that_only_half_helps_is_not_taken_for_the_models_own(tmp_path):
    net = Net("N", FEATURES)
    net.dense(net.x, 5 * np.eye(4, FEATURES))
    labels = INPUTS[:, :4].argmax(axis=1)
    labels[::2] = np.arange(len(labels[::2])) % 4
    labels[1::10] = 0
    data = save_data(tmp_path / "d.npz", INPUTS + np.eye(FEATURES)[0] * 100, labels)
    with pytest.raises(BadInput, match=r"\(x - 0\) / 1, and guessing"):
        flow.evaluate(net.save(tmp_path / "m.onnx"), data)


def test_another_order_of_classes_is_refused_with_the_option_that_confirms_it(tmp_path):
    path, data = classifier(tmp_path)
    with pytest.raises(BadInput, match=r"--classes zebra,ant,moose,bee$"):
        flow.evaluate(path, data)
    result = flow.evaluate(path, data, classes="zebra,ant,moose,bee")
    assert result["accuracy"] > 0.93 and list(result["recall"]) == ANIMALS.tolist()
    # Two classes that the user has swapped are the user's choice, and do not change the preprocessing.
    assert flow.evaluate(path, data, classes="ant,zebra,moose,bee")["preprocessing"] == result["preprocessing"]
    for names, cause in (("zebra,ant", "2 names"), ("zebra,ant,moose,wasp", "'bee'")):
        with pytest.raises(BadInput, match=cause):
            flow.evaluate(path, data, classes=names)


@pytest.mark.parametrize(
    "metadata",
    [
        {"names": "{0: 'zebra', 1: 'ant', 2: 'moose', 3: 'bee'}"},
        {"classes": '["Zebra", "Ant", "Moose", "Bee"]'},
        {"labels": "zebra,ant,moose,bee"},
    ],
)
def test_class_names_in_the_file_settle_the_order(tmp_path, metadata):
    assert flow.evaluate(*classifier(tmp_path, metadata))["accuracy"] > 0.93


def test_one_score_is_the_difference_of_two_class_scores():
    assert outputs.as_class_scores(np.array([[3.0], [-1.0]])).tolist() == [[-1.5, 1.5], [0.5, -0.5]]
