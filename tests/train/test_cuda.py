"""`make test-cuda` runs these, on a machine with a GPU."""

import numpy as np
import pytest
import torch
from evo_export.core.errors import ToolFailed
from evo_export.data import TaskChoice, load_dataset
from evo_export.quant import LINEAR, Quantisation, Widths, quantised_model
from evo_export.search import Budget, Limits, SearchSettings, evolve
from evo_export.train import TEMPLATES, Recipe, fit, float_scores, loop
from evo_export.train.inference import as_teacher
from evo_export.train.templates import chained
from networks import accuracy, chain

pytestmark = pytest.mark.cuda

MIXED = chain((8, 8, 1), [(3, 3)] * 4 + [(1, 5), (5, 1)] * 2, (2, 2), [(1, 3), (3, 1)] * 6, (2, 2), 32, 10)


@pytest.fixture(autouse=True)
def gpu():
    assert torch.cuda.is_available()


@pytest.mark.parametrize("teacher", ["none", "network", "scores"])
def test_a_recorded_step_trains_as_a_launched_one(digits, trained, teacher, monkeypatch):
    source = {"none": None, "network": trained, "scores": float_scores(trained, digits.train.inputs)}[teacher]

    def scores():
        found = fit(MIXED, digits, Recipe(4, muon=True), seed=1, teacher=None if source is None else as_teacher(source))
        return float_scores(found.network, digits.validation.inputs)

    recorded, again = scores(), scores()
    monkeypatch.setattr(loop, "Replayed", lambda step: step)
    assert accuracy(recorded, digits.validation.targets) > 0.95
    np.testing.assert_array_equal(recorded, again)
    np.testing.assert_allclose(recorded, scores(), atol=1e-3)


def table(tmp_path, task):
    """Three columns that follow one cause. The target follows it too, and in an anomaly one column does not."""
    rng = np.random.default_rng(0)
    cause, is_worn = rng.normal(0, 1, 3000), rng.random(3000) < 0.1
    x = (cause[:, None] + rng.normal(0, 0.1, (3000, 3))) * [1, 50, 0.01]
    if task == "anomaly":
        x[is_worn, 1] += 80
    y = np.where(is_worn, "worn", "fine") if task == "anomaly" else 1000 + 10 * np.sin(2 * cause)
    np.savez(tmp_path / "table.npz", x_train=x, y_train=y)
    return load_dataset(tmp_path / "table.npz", task=TaskChoice(task))


@pytest.mark.parametrize(("task", "harsh_bits"), [("regress", 3), ("anomaly", 2)])
def test_each_task_is_learnt_and_then_fine_tuned(task, harsh_bits, tmp_path):
    dataset = table(tmp_path, task)
    binned = TEMPLATES["table-mlp"].original(dataset.shape, 1)
    floats = fit(binned if task == "regress" else chained(dataset.shape, [], [48, 24], 2), dataset, Recipe(8), seed=0)
    usual = quantised_model(floats.network, dataset, 0).origin.validated
    assert usual < 2 if task == "regress" else usual > 0.93
    harsh = (Quantisation(Widths(8, harsh_bits), LINEAR, epochs=epochs) for epochs in (0, 4))
    before, after = (quantised_model(floats.network, dataset, 0, how).origin for how in harsh)
    assert after.fine_tuned and (after.validated < before.validated) == (task == "regress")


def test_trainings_leave_no_memory_behind(digits):
    reserved = []
    for _ in range(6):
        fit(MIXED, digits, Recipe(1, muon=True), seed=0)
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] <= reserved[2]


@pytest.mark.parametrize("inherits", [False, True])
def test_a_search_repeats_exactly(digits, trained, inherits):
    budget = Budget.from_options(None, evaluations=8)
    settings = SearchSettings(ancestor=trained if inherits else None, limits=Limits(9000), budget=budget)
    first, again = (evolve(digits, settings).references["ref1"] for _ in range(2))
    assert first.origin.validated > 0.95 and first.to_bytes() == again.to_bytes()


def test_a_full_gpu_ends_a_search_with_the_way_out(digits, capfd):
    everything = torch.empty(torch.cuda.mem_get_info()[0] - 100_000_000, dtype=torch.uint8, device="cuda")
    with pytest.raises(ToolFailed, match="CUDA_VISIBLE_DEVICES"):
        evolve(digits, SearchSettings(budget=Budget.from_options(None, evaluations=2)))
    del everything
    torch.cuda.empty_cache()
    assert "Traceback" not in capfd.readouterr().err
