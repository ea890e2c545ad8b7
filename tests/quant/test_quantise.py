import numpy as np
import pytest
import torch
from evo_export.core import BadInput, FloatNetwork, golden
from evo_export.core.mac import parse_macs
from evo_export.core.network import FloatParameters
from evo_export.core.vectors import synthetic_images
from evo_export.quant import Widths, quantise, quantised_model
from evo_export.quant.fine_tuning import IntegerClassifier
from evo_export.train import float_scores
from hypothesis import given, settings
from networks import seeds, wild_network


def correlation(floats, network, images):
    return np.corrcoef(float_scores(floats, images).ravel(), golden.scores(network, images).ravel())[0, 1]


def changed(network, name, change):
    weights, bias = network.parameters[name].weights.copy(), network.parameters[name].bias.copy()
    change(weights, bias)
    return FloatNetwork(network.graph, {**network.parameters, name: FloatParameters(weights, bias)})


def test_c8f4_follows_the_float_network(trained, digits):
    network = quantise(trained, digits.train.images)
    assert [numbers.weight_bits for numbers in network.parameters.values()] == [8, 8, 4, 4]
    assert correlation(trained, network, digits.validation.images) > 0.98
    assert all(numbers.multiplier.max() <= 10 for numbers in network.parameters.values())


@pytest.mark.parametrize(("scale", "bias"), [(0, 0), (0, 1.5), (1e-12, 1.5), (1, -1e6)])
def test_a_channel_with_no_weights_to_speak_of_keeps_its_bias(trained, digits, scale, bias):
    def change(weights, biases):
        weights[0] *= scale
        biases[0] = bias

    floats = changed(trained, "conv3", change)
    assert correlation(floats, quantise(floats, digits.train.images, Widths(8, 8)), digits.validation.images) > 0.999


def test_a_diverged_network_is_refused(trained, digits):
    with pytest.raises(BadInput, match=r"conv3: .* not finite"):
        quantise(changed(trained, "conv3", lambda weights, bias: bias.fill(np.nan)), digits.train.images)


@pytest.mark.parametrize("text", ["C9F4", "C8F0", "8", "C8F4 F4"])
def test_impossible_widths_are_refused(text):
    with pytest.raises(BadInput, match="CxFy"):
        Widths.parse(text)


@settings(max_examples=20)
@given(seeds)
def test_fine_tuning_starts_from_the_golden_models_arithmetic(seed):
    network = wild_network(seed)
    images, model = synthetic_images(network.graph.input_shape, 8), IntegerClassifier(network, 1)
    assert (model(torch.tensor(images)).detach().numpy() == golden.scores(network, images)).mean() > 0.7
    assert all(
        (layer.rounded().weights == network.parameters[name].weights).all() for name, layer in model.layers.items()
    )


def test_fine_tuning_wins_accuracy_back(trained, digits):
    harsh = Widths(2, 2), parse_macs("ilm:1", trained.graph)
    before, after = (
        quantised_model(trained, digits, 0, *harsh, epochs).origin.validation_accuracy for epochs in (0, 10)
    )
    assert after > max(before + 0.03, 0.9)
