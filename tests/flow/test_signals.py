"""Signals and sound from their files to a model, and from new files to its answers."""

import numpy as np
import pytest
import soundfile
from data_files import write_table
from evo_export import flow
from evo_export.core import BadInput, load_model
from evo_export.data import load_dataset
from evo_export.search import Budget, SearchSettings, readings
from evo_export.search.journal import Journal
from evo_export.search.spaces import Limits
from recordings import chirp, motion, write_chirps

SETTINGS = SearchSettings(limits=Limits(8000), budget=Budget.from_options(None, 2))


def chosen(folder, x, y, journal=None):
    np.savez(folder / "d.npz", X=x, y=y)
    dataset = load_dataset(folder / "d.npz")
    return readings.chosen_reading(dataset, SETTINGS, journal or Journal.in_memory(), lambda *step: None)


def with_patterns(noise, labels):
    """Each row gets its class's short pattern, at a place of its own."""
    rng = np.random.default_rng(1)
    for row, label, start in zip(noise, labels, rng.integers(0, 56, len(labels)), strict=True):
        row[start : start + 8] += 4 * np.tile([[1, 1, -1, -1], [1, -1, 1, -1]][label], 2)
    return noise


@pytest.fixture(autouse=True)
def brief_trainings(monkeypatch):
    monkeypatch.setattr(readings, "_UNTIMED_STEPS", 100)


def test_rows_become_signals_only_where_a_pattern_may_lie_anywhere(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    noise = rng.normal(size=(200, 64))
    assert chosen(tmp_path, noise + 2 * np.outer(labels, np.arange(64) % 23 == 5), labels).shape == (1, 1, 64)

    noise = with_patterns(noise, labels)
    journal = Journal.in_memory()
    first = chosen(tmp_path, noise, labels, journal)
    assert first.shape == (1, 64, 1)
    monkeypatch.setattr(readings, "fit", None)
    assert chosen(tmp_path, noise, labels, journal).augmentation == first.augmentation


def test_an_augmentation_that_changes_the_class_is_not_kept(tmp_path):
    labels = np.arange(200) % 2
    levels = np.random.default_rng(0).normal(size=(200, 32, 1)) + 0.5 * (2 * labels[:, None, None] - 1)
    augmentation = chosen(tmp_path, levels, labels).augmentation
    assert not augmentation.inverts and not augmentation.offset


def test_a_model_of_a_log_answers_for_each_window_of_another(tmp_path):
    rng = np.random.default_rng(0)
    rows = [[*step, ("walk", "run")[run % 2]] for run in range(60) for step in motion(run % 2, 40, rng)]
    log = write_table(tmp_path / "log.csv", ["ax", "ay", "az", "activity"], rows)
    model = flow.train(log, tmp_path / "m.pt", window=16, hop=4, epochs=4)["model"]
    result = flow.evaluate(model, log)
    assert result["accuracy"] > 0.95 and "note" not in result

    steps = motion(1, 24, rng)
    np.save(tmp_path / "new.npy", steps)
    files = [write_table(tmp_path / "new.csv", ["az", "ax", "ay"], steps[:, [2, 0, 1]].tolist()), tmp_path / "new.npy"]
    answers = flow.predict(model, files)["predictions"]
    assert [(each["row"], each["class"]) for each in answers] == [(row, "run") for row in (2, 6, 10, 1, 5, 9)]
    assert answers[0]["scores"] == answers[3]["scores"]
    np.save(tmp_path / "new.npy", steps[:9])
    with pytest.raises(BadInput, match=r"new\.npy has 9 samples, and a window 16"):
        flow.predict(model, files[1:])


def test_a_model_of_sound_files_answers_for_another_file_at_another_rate(tmp_path):
    folder = write_chirps(tmp_path / "chirps", 60)
    made = flow.train(folder, tmp_path / "m.pt", epochs=25)
    model = made["model"]
    assert made["front_end_mults"] == load_model(model).network.encoding.mults
    assert flow.evaluate(model, folder)["accuracy"] == 1

    sound = np.pad(chirp(2, 0.3, 44_100, np.random.default_rng(1)), (30_000, 9000))
    soundfile.write(path := tmp_path / "new.flac", sound, 44_100)
    assert [each["class"] for each in flow.predict(model, [path])["predictions"]] == ["falling"]
    assert [each["start_s"] for each in flow.predict(model, [path], hop="250ms")["predictions"]] == [0, 0.25, 0.5, 0.75]
    soundfile.write(path, 0 * sound, 44_100)
    with pytest.raises(BadInput, match=r"new\.flac is silent"):
        flow.predict(model, [path])


@pytest.mark.slow
def test_a_search_on_rows_gives_a_model_of_signals_that_knows_its_data(tmp_path):
    labels = np.arange(150) % 2
    windows = with_patterns(np.random.default_rng(0).normal(size=(150, 64)), labels)
    rows = [[*window, label] for window, label in zip(windows, labels, strict=True)]
    table = write_table(tmp_path / "rows.csv", [*(f"v{step}" for step in range(64)), "label"], rows)
    found = flow.search(table, tmp_path / "run", evaluations=2, max_mults=6000)
    model = found["ref1"]["model"]
    assert flow.info(model)["input"] == "1x64x1"
    result = flow.evaluate(model, table)
    assert result["accuracy"] > 0.9 and result["images"] == 30
    assert "multiplications for one window" in (tmp_path / "run" / "report.html").read_text()
    assert flow.search(table, tmp_path / "run", evaluations=2, max_mults=6000)["ref1"] == found["ref1"]
