from dataclasses import replace

import numpy as np
import pytest
from evo_export.core import BadInput, Dense, Graph, Network, Shape
from evo_export.core.costs import costs, weight_bits
from evo_export.core.network import Interval
from hypothesis import given
from hypothesis import strategies as st
from networks import chain, mixed_graph, random_network


@given(st.integers(-(2**33), 0), st.integers(1, 2**33))
def test_an_interval_takes_the_fewest_bits_that_hold_it(low, high):
    values, ends = Interval(low, high), np.array([low, high])
    assert Interval.of_width(values.bits, values.signed).holds(ends)
    assert not Interval.of_width(values.bits - 1, values.signed).holds(ends)


def test_only_taps_that_exist_cost():
    graph = chain((4, 5, 2), [(1, 5), (3, 1)], 3)
    assert (costs(graph).conv_mults, costs(graph).dense_mults) == (20 * 2 * 8, 40 * 3)
    assert weight_bits(random_network(graph)) == 16 * 8 + 120 * 4


def test_a_network_cannot_be_changed():
    network = random_network(mixed_graph())
    with pytest.raises(ValueError, match="read-only"):
        network.parameters["conv1"].weights[0] = 1
    with pytest.raises(TypeError):
        network.parameters["conv1"] = None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight_bits": 4}, "does not fit 4 bits"),
        ({"weights": np.ones((9, 5, 5, 2), int)}, "outside its kernel"),
        ({"bias": np.full(9, 2**31 - 1)}, "overflow"),
        ({"bias": np.full(9, 0.5)}, "whole numbers"),
        ({"multiplier": np.full(9, 2**15)}, "multipliers"),
        ({"shift": np.zeros(9, int)}, "shifts"),
        ({"output_bits": 9}, "outputs"),
    ],
)
def test_numbers_outside_the_arithmetic_are_refused(change, message):
    network = random_network(mixed_graph())
    with pytest.raises(BadInput, match=message):
        Network(network.graph, {**network.parameters, "conv1": replace(network.parameters["conv1"], **change)})


@pytest.mark.parametrize("name", ["a b", 'x"); $system("ls', "input", "", "a\n"])
def test_a_layer_name_is_an_identifier(name):
    with pytest.raises(BadInput, match="identifier"):
        Graph(Shape(1, 1, 1), (Dense(name, ("input",), 2),))
