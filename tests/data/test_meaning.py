"""A value and a label each have one meaning, whichever file they come through."""

import numpy as np
import onnxruntime
import pytest
from data_files import striped_images, write_images, write_table
from evo_export import flow
from evo_export.core import BadInput, Numbers, golden, load_model
from evo_export.data import TaskChoice, Wanted, load_dataset
from evo_export.data.units import require_units, usual_values
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

IMAGES, LABELS = striped_images(150)
IRIS, SPECIES = load_iris(return_X_y=True)
HEADER = ["sl", "sw", "pl", "pw"]


def trained(folder, x, y, **options):
    np.savez(folder / "d.npz", x_train=x, y_train=y)
    return flow.train(folder / "d.npz", folder / "m.pt", net="leaf-mlp", epochs=15, **options)["model"]


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("stripes"), IMAGES, LABELS)


@pytest.fixture(scope="module")
def iris(tmp_path_factory):
    folder = tmp_path_factory.mktemp("iris")
    path = write_table(folder / "iris.csv", [*HEADER, "species"], np.column_stack([IRIS, SPECIES]))
    return flow.train(path, folder / "m.pt", epochs=2)["model"]


def scores(model, path, values=None, **options):
    if values is not None and path.suffix == ".npy":
        np.save(path, values)
    elif values is not None:
        write_table(path, None, values.reshape(len(values), -1))
    return [each["scores"] for each in flow.predict(model, [path], **options)["predictions"]]


@pytest.mark.parametrize("kind", [np.float32, np.uint8])
def test_equal_numbers_get_equal_scores_in_every_file_and_call(tmp_path, kind):
    binary = IMAGES > 80
    model = trained(tmp_path, binary.astype(kind), LABELS)
    network = load_model(model).network
    expected = golden.run(network, binary[:6, ..., None] * np.uint8(255)).tolist()
    for values in (binary[:6].astype(each) for each in (np.float64, np.uint8, np.int32)):
        assert scores(model, tmp_path / "a.npy", values) == scores(model, tmp_path / "a.csv", values) == expected
        assert golden.scores(network, values[..., None]).tolist() == expected


def test_pixels_as_bytes_or_fractions_are_the_same_and_other_scales_are_refused(stripes, tmp_path):
    expected = scores(stripes, tmp_path / "a.npy", IMAGES[:5])
    assert scores(stripes, tmp_path / "a.csv", IMAGES[:5] / 255) == expected
    for values in (IMAGES[:5] // 16, IMAGES[:1] // 16, IMAGES[:5] // 128, IMAGES[:40] * 0.4 // 1):
        with pytest.raises(BadInput, match="other units"):
            scores(stripes, tmp_path / "a.npy", values)
    dark = write_images(tmp_path, IMAGES[:1] // 16, ["."]) / "0.png"
    assert scores(stripes, dark) == scores(stripes, tmp_path / "a.npy", IMAGES[:1] // 16, any_units=True)


@pytest.mark.parametrize(
    "values",
    [IRIS[::60] * 10, IRIS[:1] * 10, IRIS / 100, IRIS * [1, 1, 1, 1e-3], IRIS * 2.54, np.add(IRIS, [0, 273, 0, 0])],
)
def test_a_table_in_other_units_is_refused(iris, tmp_path, values):
    with pytest.raises(BadInput, match=r"column \d \(..\) of .* other units.*--any-units"):
        scores(iris, tmp_path / "a.csv", values)
    assert len(scores(iris, tmp_path / "a.csv", values, any_units=True)) == len(values)


def test_an_empty_cell_is_filled_alike_in_a_table_an_array_and_the_onnx_file(iris, tmp_path):
    rows = np.where(np.eye(4), np.nan, IRIS[::40]).astype(np.float32)
    expected = scores(iris, tmp_path / "a.npy", rows)
    assert scores(iris, tmp_path / "a.csv", rows) == expected != scores(iris, tmp_path / "a.npy", np.nan_to_num(rows))
    session = onnxruntime.InferenceSession(flow.onnx(iris, tmp_path / "m.onnx")["onnx"])
    (taken,) = session.get_inputs()
    given = rows.astype(np.float64 if taken.type == "tensor(double)" else np.float32)
    assert session.run(None, {taken.name: given})[0].tolist() == expected


def test_labelled_data_in_other_units_is_refused_too(iris, tmp_path):
    with pytest.raises(BadInput, match="other units"):
        flow.evaluate(
            iris, write_table(tmp_path / "a.csv", [*HEADER, "species"], np.column_stack([IRIS * 10, SPECIES]))
        )
    np.savez(tmp_path / "d.npz", x_train=IRIS, y_train=SPECIES, x_test=IRIS * 10, y_test=SPECIES)
    with pytest.raises(BadInput, match=r"test part of d .* other units"):
        load_dataset(tmp_path / "d.npz")


@pytest.mark.parametrize(
    "values",
    [IRIS[:50], IRIS[100:], np.vstack([IRIS[:3], IRIS[:1] * 10]), IRIS[:1] * [1, 50, 1, 1], np.full((1, 4), 99)],
)
def test_odd_rows_and_single_classes_are_not_other_units(iris, tmp_path, values):
    assert len(scores(iris, tmp_path / "a.csv", values)) == len(values)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 20]), st.sampled_from([3, 10, 200]), st.booleans())
def test_wild_data_passes_in_its_own_units_and_in_no_others(seed, steps, count, is_skewed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(600, 1, steps, 4))
    values = (np.exp(values) if is_skewed else values + rng.choice([0, 300], 4)) * 10.0 ** rng.integers(-6, 7, 4)
    encoding = Numbers((0.0,) * 4, (1.0,) * 4, usual=usual_values(values[:400], np.arange(400) % 2))
    new = values[400 : 400 + count]
    require_units("it", new, encoding)
    for factor in (1000, 0.001):
        with pytest.raises(BadInput, match=" 3 of it"):
            require_units("it", new * [1, 1, factor, 1], encoding)


def test_ten_angles_in_radians_are_not_degrees():
    degrees = np.random.default_rng(0).uniform(-180, 180, (400, 1, 1, 1))
    encoding = Numbers((0.0,), (1.0,), usual=usual_values(degrees, np.zeros(400, int)))
    with pytest.raises(BadInput, match="other units"):
        require_units("it", np.radians(np.linspace(120, 180, 10)).reshape(-1, 1, 1, 1), encoding)


@pytest.mark.parametrize("is_regressor", [False, True])
def test_a_long_tail_or_a_marker_leaves_the_bulk_its_codes_unless_the_labels_need_it(tmp_path, is_regressor):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=2000)
    tail = np.exp(3 * cause)
    marked = np.where(rng.uniform(size=2000) < 0.3, -9999, cause)

    def step(feature, target):
        np.savez(tmp_path / "d.npz", X=feature[:, None], y=target if is_regressor else target > np.median(target))
        return load_dataset(tmp_path / "d.npz").encoding.step[0]

    assert step(marked, cause) < 0.4 and step(tail, cause) < 0.6
    assert step(tail, tail if is_regressor else 1.0 * (tail > 800)) > 3


def test_a_detectors_anomalies_are_not_other_units(tmp_path):
    np.savez(tmp_path / "d.npz", X=IRIS, y=SPECIES * 0)
    dataset = load_dataset(tmp_path / "d.npz", task=TaskChoice("anomaly"))
    wanted = Wanted(dataset.shape, encoding=dataset.encoding, task=dataset.task, sha256=dataset.sha256)
    np.savez(tmp_path / "d.npz", X=np.vstack([IRIS[::5], IRIS * 10]), y=np.repeat([0, 1], [30, 150]))
    assert load_dataset(tmp_path / "d.npz", wanted=wanted).tests_on_all
    np.savez(tmp_path / "d.npz", X=IRIS * 10, y=SPECIES * 0)
    with pytest.raises(BadInput, match="other units"):
        load_dataset(tmp_path / "d.npz", wanted=wanted)


def test_labels_are_never_matched_by_position(stripes, tmp_path):
    words = write_images(tmp_path, IMAGES[:30], np.array(["top", "middle", "bottom"])[LABELS[:30]])
    with pytest.raises(BadInput, match=r"--classes top,middle,bottom$"):
        flow.evaluate(stripes, words)
    result = flow.evaluate(stripes, words, classes="top,middle,bottom")
    assert result["recall"] == {"top": 1, "middle": 1, "bottom": 1}
    assert (
        flow.predict(stripes, [words / "top" / "0.png"], classes=["top", "b", "c"])["predictions"][0]["class"] == "top"
    )
    with pytest.raises(BadInput, match="2 names, and the model has 3"):
        flow.evaluate(stripes, words, classes="top,middle")


def test_a_single_folders_name_is_its_label_and_the_result_says_what_was_read(stripes, tmp_path):
    lines = []
    root = write_images(tmp_path, IMAGES[:30:3], ["2"] * 10)
    result = flow.evaluate(stripes, root, progress=lambda line, done=None: lines.append(line))
    assert result["accuracy"] == 0
    assert result["data_read"] == {
        "label": "the folders' names",
        "classes": {"2": 10},
        "shape": [6, 6, 1],
        "size": 36,
        "samples": 10,
        "split": {"test": 10},
        "kept_together": [],
        "test_copies": 0,
        "left_out": [],
    }
    assert "Label: the folders' names, with the classes 2 (10)" in lines
