"""Layers that are too wide for the vendor's tools, inputs of more than 8 bits, and every task."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import Add, AveragePool, Conv, Dense, DoesNotFit, Graph, Lookup, MaxPool, Mismatch, Shape
from evo_export.core.vectors import stored_vectors
from evo_export.hls import Target, branches, check_hls, layers, size_for, streams, to_hls4ml, write_project
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import chain, random_network, seeds, wild_network, with_changed_weight
from typed_models import TASKS, residual_table_graph, table_model, taking_numbers


def wide_graph():
    """Its pixels, sums, windows and dense inputs are each too wide, in every kind of layer."""
    layers = (
        Conv("expand", ("input",), ((1, 1),) * 600, relu=False),
        Lookup("lookup", ("expand",), "tanh"),
        Add("add", ("lookup", "expand"), relu=False),
        MaxPool("pool", ("add",), (3, 3), (1, 1), (1, 1, 1, 1)),
        AveragePool("average", ("pool",), (3, 3), (1, 1), (1, 1, 1, 1)),
        Conv("shrink", ("average",), ((3, 3),) * 2),
        Dense("hidden", ("shrink",), 601),
        Dense("scores", ("hidden",), 130, relu=False),
    )
    return Graph(Shape(2, 2, 520), layers)


def largest(folder, pattern):
    """The largest product of the numbers that the pattern finds in the project's types and settings."""
    text = "".join((folder / "firmware" / name).read_text() for name in ("defines.h", "parameters.h"))
    return max((math.prod(map(int, found.groups())) for found in re.finditer(pattern, text)), default=0)


def assert_within_limits(folder):
    assert 0 < largest(folder, r"nnet::array<ap_\w+<(\d+)[^>]*>, (\d+)\*1>") <= 4096
    assert 0 < largest(folder, r"dense_config \{\s+static const unsigned n_in = (\d+)") <= 4096


def shrink_limits(monkeypatch):
    """Small networks then come in as many parts as wide ones do, and compile much sooner."""
    monkeypatch.setattr(streams, "WIDEST_BEAT", 40)
    monkeypatch.setattr(layers, "MOST_PARTITIONED", 40)
    monkeypatch.setattr(branches, "MOST_PARTITIONED", 40)


def test_a_dense_layer_of_4224_inputs_is_built_from_two(tmp_path):
    network = random_network(chain((8, 8, 1), [(1, 1)] * 66, 4))
    write_project(network, tmp_path, Target())
    assert_within_limits(tmp_path)
    assert check_hls(tmp_path, network, stored_vectors(network)).mismatches == 0


@pytest.mark.parametrize("rate", [None, "max"])
def test_wide_layers_of_every_kind_keep_within_the_limits(tmp_path, rate):
    model = write_project(random_network(wide_graph(), wild=True), tmp_path, Target(rate=rate))
    assert_within_limits(tmp_path)
    multiplying = [node for node in model.get_layers() if "weight" in node.weights]
    assert max(node.weights["weight"].data.size // node.get_attr("reuse_factor") for node in multiplying) <= 4096


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["Vitis", "Vivado"])
def test_wide_layers_of_every_kind_are_bit_exact(tmp_path, backend):
    network = random_network(wide_graph(), wild=True)
    write_project(network, tmp_path, Target(backend))
    assert check_hls(tmp_path, network, stored_vectors(network)[:3]).mismatches == 0


@pytest.mark.slow
@settings(max_examples=4)
@given(seeds, st.integers(8, 16))
def test_random_networks_in_parts_are_bit_exact_at_every_width(tmp_path_factory, monkeypatch, seed, bits):
    shrink_limits(monkeypatch)
    folder = tmp_path_factory.mktemp("hls")
    network = taking_numbers(wild_network(seed), bits, seed)
    write_project(network, folder, Target())
    assert check_hls(folder, network, stored_vectors(network)).mismatches == 0


def test_a_wide_input_with_pad_values_is_exact_in_parts_and_a_fault_is_found_in_them(tmp_path, monkeypatch):
    shrink_limits(monkeypatch)
    network = random_network(chain((3, 2, 3), [(3, 1)] * 6, 2))
    padded = replace(network.parameters["conv1"], pad=np.array([255, 0, 128]))
    network = taking_numbers(network.with_parameters({"conv1": padded}), 16)
    write_project(network, tmp_path, Target())
    assert check_hls(tmp_path, network, stored_vectors(network)).mismatches == 0
    with pytest.raises(Mismatch, match="first differs in layer scores"):
        check_hls(tmp_path, with_changed_weight(network, "scores"), stored_vectors(network))


@pytest.mark.parametrize(
    "name", ["one target", *(pytest.param(name, marks=pytest.mark.slow) for name in ("anomaly", "several"))]
)
def test_a_project_says_what_its_scores_mean(tmp_path, name):
    model = table_model(TASKS[name])
    assert flow.hls(model, tmp_path / "project")["mismatches"] == 0
    readme = (tmp_path / "project" / "README.md").read_text()
    assert "from 0 to 4095 | 5 x 16 bits" in readme
    described = model.task.outputs[-1].describe(model.score_step)
    assert described["rule"] in readme and f"scale = {described['scale']}" in readme


@pytest.mark.slow
def test_dense_layers_feed_every_other_kind(tmp_path):
    network = taking_numbers(random_network(residual_table_graph(), seed=1), 10)
    write_project(network, tmp_path, Target())
    assert check_hls(tmp_path, network, stored_vectors(network)).mismatches == 0


def test_the_highest_rate_is_the_last_whose_loops_the_tools_unroll(tmp_path):
    network = random_network(chain((1, 1, 100), 100, 2))
    fastest = size_for(network, Target(rate="max"))
    assert fastest.pace.cycles_per_image == 1 + 6 + 4  # A reuse factor of 2 would need 5,000 multipliers.
    with pytest.raises(DoesNotFit, match=r"--rate \d+ is the most"):
        size_for(network, Target(rate=1.01 * fastest.pace.images_per_s(Target().clock_mhz)))


@pytest.mark.parametrize("pool", [MaxPool, AveragePool])
def test_a_window_too_large_for_one_channel_is_refused_before_anything_is_written(tmp_path, pool):
    graph = Graph(Shape(65, 65, 1), (pool("whole", ("input",), (65, 65)), Dense("scores", ("whole",), 2, relu=False)))
    with pytest.raises(DoesNotFit, match="whole: hls4ml would need 4,225 registers for its window"):
        write_project(random_network(graph), tmp_path, Target())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "limit", "graph", "message"),
    [
        (layers, "MOST_PARTITIONED", chain((65, 65, 1), 2), "scores: .* 4,225 registers for its inputs"),
        (streams, "WIDEST_BEAT", chain((2, 2, 1), [(1, 1)] * 400, 2), "conv1: .* bits in one beat"),
        (layers, "MOST_UNROLLED", chain((1, 1, 100), 100, 2), "dense1: .* 10,000 multipliers in one loop"),
    ],
)
def test_the_check_catches_a_layer_that_was_not_split(tmp_path, monkeypatch, module, limit, graph, message):
    monkeypatch.setattr(module, limit, 10**6)
    with pytest.raises(DoesNotFit, match=message):
        to_hls4ml(random_network(graph), tmp_path, Target(rate="max"))
