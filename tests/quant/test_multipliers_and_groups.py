"""Calibration and fine-tuning for approximate multipliers, and for convolutions with dilation or groups."""

import numpy as np
import pytest
import torch
from evo_export import flow
from evo_export.core import BadInput, Conv, Dense, FloatNetwork, Graph, Numbers, Shape, golden, load_model
from evo_export.core.mac import MITCHELL, parse_macs
from evo_export.core.network import FloatParameters
from evo_export.core.vectors import synthetic_images
from evo_export.quant import Method, Quantisation, Widths, quantised_model
from evo_export.quant.calibration import calibrate
from evo_export.quant.fine_tuning import TrainableIntegers
from evo_export.quant.losses import LossMeter
from evo_export.train import Recipe, fit, float_scores
from hypothesis import given, settings
from networks import accuracy, random_network, seeds, sparse_graph, with_mac


@pytest.mark.parametrize("mac", ["mitchell", "ilm:1"])
def test_rounding_that_knows_the_multiplier_halves_the_divergence(trained, digits, mac):
    macs = parse_macs(mac, trained.graph)
    unaware, aware = (quantised_model(trained, digits, 0, Quantisation(Widths(8, 8), macs=each)) for each in ({}, macs))
    meter = LossMeter(trained, digits)
    before = meter.of_network(unaware.network.with_macs(macs), unaware.score_step)
    assert {name: numbers.mac for name, numbers in aware.network.parameters.items()} == macs
    assert meter.of_network(aware.network, aware.score_step).divergence < before.divergence / 2


def test_a_wide_input_is_refused_before_calibration(trained, digits):
    wide = Numbers(low=(0.0,), step=(1.0,), bits=12)
    with pytest.raises(BadInput, match="conv1=exact"):
        calibrate(trained, digits.train.inputs, Widths(8, 8), Method(), encoding=wide, macs={"conv1": MITCHELL})


@settings(max_examples=15)
@given(seeds)
def test_fine_tuning_has_mitchells_scores_and_passes_gradients(seed):
    network = with_mac(random_network(sparse_graph(seed), seed, wild=True), MITCHELL)
    images = synthetic_images(network.graph.input_shape, 8)
    model = TrainableIntegers(network, 1)
    scores = model(torch.tensor(images))
    assert (scores.detach().numpy() == golden.run(network, images)).mean() > 0.9
    scores.sum().backward()
    assert model.layers["first"].weights.grad.any()


@settings(max_examples=8)
@given(seeds)
def test_each_group_makes_up_for_its_own_rounding(seed):
    graph = sparse_graph(seed)
    rng = np.random.default_rng(seed)
    parameters = {}
    for layer in graph.layers:
        weights = rng.normal(0, 0.1, graph.weight_shape(layer)) * graph.taps(layer)[..., None]
        parameters[layer.name] = FloatParameters(weights, rng.normal(5, 1, len(weights)))
    floats = FloatNetwork(graph, parameters)
    images = synthetic_images(graph.input_shape, 500)
    wanted = float_scores(floats, images)

    def error(bits, method):
        found = calibrate(floats, images, Widths(bits, 8), method)
        return (golden.run(found.network, images) * found.score_step - wanted).std() / wanted.std()

    assert error(8, Method()) < 0.03
    assert error(3, Method()) < error(3, Method(compensate=False))


def test_a_network_with_dilation_and_groups_learns_and_is_pruned_around_its_groups(digits, tmp_path):
    layers = (
        Conv("dilated", ("input",), ((3, 3),) * 8, dilation=(2, 2)),
        Conv("reader", ("dilated",), ((3, 3),) * 8, stride=(2, 2), dilation=(1, 2)),
        Conv("grouped", ("reader",), ((3, 3),) * 8, groups=2),
        Dense("scores", ("grouped",), 10, relu=False),
    )
    floats = fit(Graph(Shape(8, 8, 1), layers), digits, Recipe(8), seed=0).network
    images, labels = digits.validation
    assert accuracy(float_scores(floats, images), labels) > 0.85
    pruned = flow.prune(quantised_model(floats, digits, 0), digits, tmp_path / "m.pt", layers="all", keep=6)
    network = load_model(pruned["model"]).network
    assert [network.graph.shapes[layer.name].channels for layer in layers] == [6, 8, 8, 10]
    assert accuracy(golden.run(network, images), labels) > 0.8
