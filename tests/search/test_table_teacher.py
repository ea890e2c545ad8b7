"""The teacher of a small regression table, and the rows that it labels."""

import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from evo_export.core import golden
from evo_export.core.columns import Categories, Columns
from evo_export.core.system.progress import silent
from evo_export.data import Samples, TaskChoice, load_dataset
from evo_export.data.transfer_set import mixed_rows
from evo_export.search import Budget, SearchSettings, evolve
from evo_export.search.journal import Journal
from evo_export.search.table_teacher import Teacher, pays_to_teach, with_transfer_set
from evo_export.train.gaussian_process import GaussianProcess

NOISE = 1


def truth(rows):
    return np.column_stack([2 * rows[:, 0] + np.sin(2 * rows[:, 1]), 100 - 3 * rows[:, 2]])


def table(folder, count=100, targets=2):
    """The test part has no noise, so an error there is the model's own."""
    rng = np.random.default_rng(0)
    rows, tested = rng.uniform(-2, 2, (count, 6)), rng.uniform(-2, 2, (300, 6))
    noisy = truth(rows) + rng.normal(0, NOISE, (count, 2))
    path = folder / "table.npz"
    np.savez(path, x_train=rows, y_train=noisy[:, :targets], x_test=tested, y_test=truth(tested)[:, :targets])
    return load_dataset(path, task=TaskChoice("regress"))


def test_mixed_rows_are_new_but_keep_the_ranges_the_flags_and_one_category():
    rng = np.random.default_rng(0)
    category = np.eye(3)[rng.integers(3, size=50)]
    rows = np.column_stack([rng.uniform(0, 255, 50), 255 * category, 255 * rng.integers(2, size=50), np.full(50, 7)])
    rows = rows.astype(np.float32)
    columns = Columns(("size", "y", "kind", "flag", "fixed"), (1,), (0, 2, 3, 4), (Categories(2, ("a", "b", "c")),))
    mixed = mixed_rows(rows, 2000, columns, rng)
    assert mixed.dtype == np.float32 and len(np.unique(mixed[:, 0])) > 300
    assert (mixed >= rows.min(axis=0) - 1e-3).all() and (mixed <= rows.max(axis=0) + 1e-3).all()
    assert set(mixed[:, 1:5].flat) == {0, 255} and (mixed[:, 1:4].sum(axis=1) == 255).all()


def test_the_process_predicts_a_fold_as_if_it_had_not_seen_it():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(60, 2))
    values = np.sin(rows[:, 0]) + rng.normal(0, 0.2, 60)
    process = GaussianProcess(rows, values)
    covariance = process._kernel.with_noise(process._known).numpy()
    predicted = covariance[:20, 20:] @ np.linalg.solve(covariance[20:, 20:], values[20:])
    assert process.held_out_errors(np.arange(20)) == pytest.approx(values[:20] - predicted, abs=1e-4)


def test_the_trees_teach_steps_and_the_process_teaches_curves():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    steps = 2.0 * (rows[:, 0] > 0) * (rows[:, 1] < 0.5) - (rows[:, 2] > 0)
    assert Teacher(rows, steps, 0).share_of_trees > 0.5
    assert Teacher(rows, np.sin(rows[:, 0] + rows[:, 1]), 0).share_of_trees < 0.1


def test_a_constant_target_and_repeated_rows_are_taught_as_they_are():
    rows = np.tile(np.float32([[0, 5], [255, 5]]), (20, 1))
    assert Teacher(rows, np.zeros(40, np.float32), 0).predict(rows) == pytest.approx(0)


def test_the_transfer_set_has_less_noise_than_the_labels_and_owes_nothing_to_held_out_rows(tmp_path):
    dataset = table(tmp_path)
    taught = with_transfer_set(dataset, 0, silent)
    inputs, targets = taught.train
    errors = targets - truth(dataset.encoding.decode(inputs[:, 0, 0]))
    assert len(targets) > 50 * len(dataset.train.targets) and (np.sqrt(np.square(errors).mean(axis=0)) < 0.6).all()
    assert taught.validation is dataset.validation and taught.test is dataset.test

    other = Samples(255 - dataset.validation.inputs, -dataset.validation.targets)
    again = with_transfer_set(replace(dataset, validation=other, test=other), 0, silent)
    assert all(map(np.array_equal, again.train, taught.train, strict=True))


def test_a_teacher_that_a_plain_net_beats_is_dropped(tmp_path):
    with patch.object(Teacher, "predict", lambda self, rows: np.zeros(len(rows))):
        assert with_transfer_set(table(tmp_path, targets=1), 0, silent) is None


def test_there_is_no_teacher_for_classes_large_tables_or_too_little_time(tmp_path, digits):
    assert pays_to_teach(table(tmp_path, 800, targets=1), 60)
    assert not pays_to_teach(table(tmp_path, 800), 20)
    assert not pays_to_teach(table(tmp_path, 4000), math.inf)
    assert not pays_to_teach(digits, math.inf)


@pytest.mark.slow
def test_a_taught_search_learns_little_of_the_noise_and_ends_the_same_after_a_stop(tmp_path):
    dataset = table(tmp_path, targets=1)
    settings = SearchSettings(budget=Budget(math.inf, 4))
    best = evolve(dataset, settings).references["ref1"]
    scores = golden.run(best.network, best.network.encoding.rounded(dataset.test.inputs)) * best.score_step
    assert dataset.measure(scores, dataset.test.targets) < 0.6 * NOISE

    def stop(step, done=None):
        if "finalists" in step and journal.of("semi-final"):
            raise KeyboardInterrupt

    journal = Journal.in_memory()
    with pytest.raises(KeyboardInterrupt):
        evolve(dataset, settings, journal=journal, progress=stop)
    assert evolve(dataset, settings, journal=journal).references["ref1"].to_bytes() == best.to_bytes()
