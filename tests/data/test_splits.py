import hashlib
from pathlib import Path

import numpy as np
import pytest
from data_files import format_2_images, format_2_table, write_table
from evo_export import flow
from evo_export.core import BadInput, load_model
from evo_export.data import ColumnChoice, TaskChoice, Wanted, load_dataset
from evo_export.data.splits import first_split, honest_split
from sklearn.datasets import load_iris, load_wine


def load(tmp_path, x, y, task=None, **more):
    np.savez(tmp_path / "d.npz", X=x, y=y, **more)
    return load_dataset(tmp_path / "d.npz", task=TaskChoice(task))


def nearest_targets(dataset, part):
    """What a model that only memorises would answer."""
    train, held = (samples.inputs.reshape(len(samples.inputs), -1) for samples in (dataset.train, part))
    return dataset.train.targets[np.square(held[:, None] - train).sum(axis=2).argmin(axis=1)]


def leaky(kind, rng):
    """No feature says anything about the class of a new sample, so chance is a third."""
    levels = rng.normal(size=(150, 20))
    labels = rng.integers(0, 3, 150)
    if kind == "copies":
        order = rng.permutation(600)
        return np.tile(levels, (4, 1))[order], np.tile(labels, 4)[order]
    if kind == "near-copies":
        order = rng.permutation(600)
        return rng.normal(np.tile(levels, (4, 1)), 0.05)[order], np.tile(labels, 4)[order]
    if kind == "copied images":
        return np.tile(rng.integers(0, 256, (150, 5, 5), np.uint8), (4, 1, 1)), np.tile(labels, 4)
    if kind == "smooth and sorted":
        noise = rng.normal(size=(930, 20))
        return np.array([noise[start : start + 30].mean(axis=0) for start in range(900)]), np.repeat([0, 1, 2], 300)
    if kind == "sorted spells":
        levels, labels = levels[:15], np.repeat([0, 1, 2], 5)
    lengths = rng.integers(30, 40, 15) if kind == "sorted spells" else rng.integers(4, 12, 150)
    noise = 1 if kind == "noisy spells" else 0.2
    return rng.normal(np.repeat(levels, lengths, axis=0), noise), np.repeat(labels, lengths)


@pytest.mark.parametrize(
    "kind", ["copies", "near-copies", "copied images", "spells", "noisy spells", "sorted spells", "smooth and sorted"]
)
def test_memorising_does_not_pass_for_learning(tmp_path, kind):
    right = []
    for seed in range(4):
        dataset = load(tmp_path, *leaky(kind, np.random.default_rng(seed)))
        for part in (dataset.validation, dataset.test):
            right.append((nearest_targets(dataset, part) == part.targets).mean())
            assert set(part.targets) == {0, 1, 2}
    assert np.mean(right) < 0.55 and dataset.read.kept_together


def test_a_recording_of_values_to_predict_is_cut_into_stretches(tmp_path):
    rng = np.random.default_rng(0)
    recording = rng.normal(np.repeat(rng.normal(size=(80, 11)), 10, axis=0), 0.1)
    dataset = load(tmp_path, recording[:, 1:], recording[:, 0], "regress")
    assert np.abs(nearest_targets(dataset, dataset.test) - dataset.test.targets).mean() > 0.7


@pytest.mark.parametrize("loader", [load_iris, load_wine])
@pytest.mark.parametrize("key", [None, 0, 2])
def test_a_table_that_is_merely_sorted_is_no_recording(tmp_path, loader, key):
    x, y = loader(return_X_y=True)
    order = np.argsort(y, kind="stable") if key is None else np.lexsort([x[:, key], y])
    read = load(tmp_path, x[order], y[order]).read
    assert "recording" not in str(read.kept_together) and read.split["test"] == pytest.approx(len(y) / 5, abs=1)


def test_a_table_that_is_sorted_by_its_target_is_no_recording(tmp_path):
    rng = np.random.default_rng(0)
    y = np.sort(rng.normal(size=300))
    assert not load(tmp_path, rng.normal(y[:, None], 0.1, (300, 5)), y, "regress").read.kept_together


def test_copies_are_natural_where_a_few_categories_make_up_a_row(tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (200, 2))
    dataset = load(tmp_path, x, x[:, 0] ^ x[:, 1])
    assert (nearest_targets(dataset, dataset.test) == dataset.test.targets).all() and len(dataset.test.targets) == 40


@pytest.mark.parametrize("how", ["npz", "option", "name"])
def test_a_group_stays_on_one_side(tmp_path, how):
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 12, 300)
    x = np.column_stack([groups, rng.normal(size=300)])
    y = rng.integers(0, 3, 300)
    if how == "npz":
        dataset = load(tmp_path, x, y, groups_train=groups.astype(str))
    else:
        header = ["site" if how == "option" else "patient", "a", "b", "label"]
        path = write_table(tmp_path / "t.csv", header, np.column_stack([groups, x, y]))
        dataset = load_dataset(path, columns=ColumnChoice(group="site" if how == "option" else None))
        again = load_dataset(path, wanted=Wanted(dataset.shape, encoding=dataset.encoding, sha256=dataset.sha256))
        assert not again.tests_on_all and dataset.shape.size == 2
    sides = [set(part.inputs[:, 0, 0, 0]) for part in (dataset.train, dataset.validation, dataset.test)]
    assert sum(map(len, sides)) == 12 and min(map(len, sides)) >= 1 and len(sides[0]) >= 7


def test_windows_that_overlap_stay_on_one_side(tmp_path):
    signal = np.random.default_rng(0).normal(size=(4816, 2))
    windows = np.array([signal[start : start + 32] for start in range(0, 4800, 16)])
    dataset = load(tmp_path, windows, np.arange(300) // 20 % 3)
    train, test = ({step.tobytes() for step in part.inputs.reshape(-1, 2)} for part in (dataset.train, dataset.test))
    assert len(train & test) < 0.1 * len(test)  # only the windows at the ends of stretches share steps


def test_shuffled_windows_stay_on_one_side_too(tmp_path):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(4816, 2))
    order = rng.permutation(300)
    dataset = load(tmp_path, np.array([signal[16 * at : 16 * at + 32] for at in order]), order // 20 % 3)
    train, test = ({step.tobytes() for step in part.inputs.reshape(-1, 2)} for part in (dataset.train, dataset.test))
    assert len(train & test) < 0.1 * len(test)


def test_one_specimen_under_several_settings_is_no_copy(tmp_path):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.tile(rng.normal(size=(100, 6)), (3, 1)), np.repeat([3, 7, 28], 100)])
    assert not load(tmp_path, x, rng.normal(size=300), "regress").read.kept_together


def test_tight_classes_are_no_copies(tmp_path):
    y = np.random.default_rng(0).permutation(90) % 3
    read = load(tmp_path, np.random.default_rng(1).normal(np.eye(3, 6)[y] + y[:, None], 0.01), y).read
    assert not read.kept_together and read.split["test"] == 18


def test_copies_in_the_users_own_test_part_are_counted(tmp_path):
    x, y = load_wine(return_X_y=True)
    assert load(tmp_path, x[:150], y[:150], x_test=x[143:], y_test=y[143:]).read.test_copies == 7


def test_too_few_groups_are_refused(tmp_path):
    with pytest.raises(BadInput, match="2 groups of groups_train"):
        load(
            tmp_path, np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2, groups_train=np.arange(40) // 20
        )


def test_a_rare_class_is_in_every_part():
    strata = np.repeat([0, 1, 2], [100_000, 3, 200])
    counts = [np.bincount(strata[part], minlength=3) for part in honest_split(strata, None, 0, needs_test=True)]
    assert [part[1] for part in counts] == [1, 1, 1] and counts[1][2] == 20 and counts[1].sum() < 5100


@pytest.mark.parametrize("needs_test", [False, True])
def test_independent_samples_are_split_as_they_always_were(needs_test):
    labels = np.random.default_rng(0).integers(0, 10, 60_000)
    now = honest_split(labels, None, 0, needs_test=needs_test)
    blocks = np.arange(len(labels)).clip(1)
    assert len(np.setxor1d(honest_split(labels, blocks, 0, needs_test=needs_test).test, now.test)) <= 4
    assert all(map(np.array_equal, now, first_split(labels, 0, needs_test=needs_test)[1], strict=True))


@pytest.mark.parametrize(
    ("name", "write", "parts"),
    [
        ("table", format_2_table, ["06a684f1e8d9", "213a2f90e309", "46dbd4b3261f"]),
        ("images", format_2_images, ["1d889e37d588", "7c4dbfdf9325", "4c1436a87f64"]),
    ],
)
def test_a_model_of_format_2_gets_the_very_split_that_it_was_made_with(tmp_path, name, write, parts):
    """Release 0.4.0 made the models, and `parts` are the hashes of the three parts that it gave."""
    path = Path(__file__).with_name(f"format-2-{name}.pt")
    model = load_model(path)
    dataset = load_dataset(data := write(tmp_path), wanted=Wanted.by(model))
    codes = [dataset.encoding.rounded(part.inputs) for part in (dataset.train, dataset.validation, dataset.test)]
    assert [hashlib.sha256(each.tobytes()).hexdigest()[:12] for each in codes] == parts
    assert dataset.sha256 == model.origin.data_sha256
    again = flow.quant(path, data, tmp_path / "again.pt")["model"]
    assert flow.evaluate(again, data)["images"] == len(codes[2])
