"""`make test-cuda` runs these, on a machine with a GPU."""

import numpy as np
import pytest
import torch
from evo_export.core.errors import ToolFailed
from evo_export.search import Budget, Limits, SearchSettings, evolve
from evo_export.train import Recipe, fit, float_scores, loop
from evo_export.train.inference import as_teacher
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
