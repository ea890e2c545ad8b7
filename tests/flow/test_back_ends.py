"""Random networks through every back end."""

import pytest
from evo_export import flow
from evo_export.core import DoesNotFit
from evo_export.rtl.plan import plan
from evo_export.targets import BOARDS
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from networks import as_model, seeds, wild_network
from typed_models import taking_numbers


def agree(tmp_path, seed, board, slowdown):
    model = as_model(taking_numbers(wild_network(seed), bits=(8, 11, 8, 16)[seed % 4]))
    try:
        rate = plan(model.network, BOARDS[board], "max").images_per_s / slowdown
    except DoesNotFit:
        board, rate = "ulx3s-85f", None
    simulated = flow.sim(model, board=board, rate=rate, images=12)
    assert simulated["cycles_per_image"] == simulated["plan"]["cycles_per_image"]
    for result in (simulated, flow.onnx(model, tmp_path / "m.onnx"), flow.hls(model, tmp_path / "hls")):
        assert result["mismatches"] == 0


cases = seeds, st.sampled_from(list(BOARDS)), st.sampled_from([1.01, 2, 5, 20])


@settings(max_examples=2, phases=[Phase.generate])
@given(*cases)
def test_a_few_random_networks(tmp_path, seed, board, slowdown):
    agree(tmp_path, seed, board, slowdown)


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(*cases)
def test_more_random_networks(tmp_path, seed, board, slowdown):
    agree(tmp_path, seed + 1, board, slowdown)
