import numpy as np
import pytest
import torch
from evo_export import flow
from evo_export.core import BadInput, CheckFailed, FloatNetwork, golden, load_model
from evo_export.core.mac import parse_macs
from evo_export.core.network import FloatParameters
from evo_export.core.vectors import synthetic_images
from evo_export.quant import LINEAR, Method, Quantisation, Widths, calibration, quantise, quantised_model
from evo_export.quant.calibration import calibrate
from evo_export.quant.fine_tuning import TrainableIntegers
from evo_export.quant.losses import LossMeter
from evo_export.rtl.plan import plan
from evo_export.targets import BOARDS
from evo_export.train import float_scores
from hypothesis import given, settings
from networks import accuracy, seeds, wild_network


def correlation(floats, network, images):
    both = float_scores(floats, images), golden.run(network, images)
    return np.corrcoef([(scores - scores.mean(axis=1, keepdims=True)).ravel() for scores in both])[0, 1]


def changed(network, name, change):
    weights, bias = network.parameters[name].weights.copy(), network.parameters[name].bias.copy()
    change(weights, bias)
    return FloatNetwork(network.graph, {**network.parameters, name: FloatParameters(weights, bias)})


def test_c8f4_follows_the_float_network(trained, digits):
    network = quantise(trained, digits.train.inputs)
    assert [numbers.weight_bits for numbers in network.parameters.values()] == [8, 8, 4, 4]
    assert correlation(trained, network, digits.validation.inputs) > 0.98
    assert all(numbers.multiplier.max() <= 10 for numbers in network.parameters.values())


@pytest.mark.parametrize(("scale", "bias"), [(0, 0), (0, 1.5), (1e-12, 1.5), (1, -1e6)])
def test_a_channel_with_no_weights_to_speak_of_keeps_its_bias(trained, digits, scale, bias):
    def change(weights, biases):
        weights[0] *= scale
        biases[0] = bias

    floats = changed(trained, "conv3", change)
    assert correlation(floats, quantise(floats, digits.train.inputs, Widths(8, 8)), digits.validation.inputs) > 0.999


def test_the_large_weights_behind_a_dead_channel_leave_the_others_their_levels(trained, digits):
    def silence(weights, bias):
        weights[0] = 0
        bias[0] = -1

    def enlarge(weights, bias):
        weights[..., 0] *= 300

    dead = changed(trained, "conv3", silence)
    plain, enlarged = (
        correlation(floats, quantise(floats, digits.train.inputs, Widths(8, 2)), digits.validation.inputs)
        for floats in (dead, changed(dead, "dense5", enlarge))
    )
    assert enlarged > plain - 0.01 > 0.9


def test_a_hidden_layers_units_make_up_for_each_others_rounding(trained, digits, monkeypatch):
    meter = LossMeter(trained, digits)

    def divergence():
        model = quantised_model(trained, digits, 0, Quantisation(Widths.parse("C8F8,dense5=2")))
        return meter.of_network(model.network, model.score_step).divergence

    together = divergence()
    monkeypatch.setattr(calibration, "output_hessians", lambda *arguments: {})
    assert together < 0.9 * divergence()


def test_a_diverged_network_is_refused(trained, digits):
    with pytest.raises(BadInput, match=r"conv3: .* not finite"):
        quantise(changed(trained, "conv3", lambda weights, bias: bias.fill(np.nan)), digits.train.inputs)


@pytest.mark.parametrize("text", ["C9F4", "C8F0", "8", "C8F4 F4", "W4", "W8B9", "C4F4A1", "C4F4,conv1=9"])
def test_impossible_widths_are_refused(text):
    with pytest.raises(BadInput, match="CxFy"):
        Widths.parse(text)


@settings(max_examples=20)
@given(seeds)
def test_fine_tuning_starts_from_the_golden_models_arithmetic(seed):
    network = wild_network(seed)
    images, model = synthetic_images(network.graph.input_shape, 8), TrainableIntegers(network, 1, every_layer=True)
    assert (model(torch.tensor(images)).detach().numpy() == golden.run(network, images)).mean() > 0.7
    assert all(
        (layer.result().weights == network.parameters[name].weights).all() for name, layer in model.layers.items()
    )


@pytest.mark.parametrize("seed", range(3))
def test_fine_tuning_wins_accuracy_back(trained, digits, seed):
    """Plain rounding to 2 bits loses 30 to 55 points, and a short training wins about 25 of them back."""
    harsh = Widths(8, 2), LINEAR, parse_macs("ilm:1", trained.graph)
    before, after = (quantised_model(trained, digits, seed, Quantisation(*harsh, epochs)) for epochs in (0, 4))
    assert after.origin.validated > before.origin.validated + 0.1 and after.origin.fine_tuned


@pytest.mark.parametrize("text", ["C8F4", "W3B1", "C1F1A4", "C4F2A6,conv1=8,dense5=3A5"])
def test_widths_are_written_as_they_are_read_and_reach_the_network(trained, digits, text):
    widths = Widths.parse(text.lower())
    network = quantised_model(trained, digits, 0, Quantisation(widths, epochs=0.2)).network
    assert str(widths) == text
    for layer in list(network.graph.weighted()):
        numbers = network.parameters[layer.name]
        assert (numbers.weight_bits, numbers.bias_bits) == (widths.of(layer), widths.bias)
        assert network.operands(layer).bits == (8 if layer.name == "conv1" else widths.read_by(layer))
        assert Widths.of_network(network).of(layer) == widths.of(layer)


def test_each_part_of_the_default_brings_the_scores_closer(trained, digits):
    methods = LINEAR, Method(correct_bias=False), Method(compensate=False), Method()
    networks = (calibrate(trained, digits.train.inputs, Widths(2, 2), method).network for method in methods)
    found = [correlation(trained, network, digits.validation.inputs) for network in networks]
    assert found == sorted(found) and found[-1] > 0.9


def test_the_weights_make_up_for_a_narrow_bias(trained, digits):
    assert (
        correlation(trained, quantise(trained, digits.train.inputs, Widths(8, 8, bias=1)), digits.validation.inputs)
        > 0.95
    )


def test_narrower_weights_shrink_the_hardware(trained, digits):
    plans = [
        plan(quantise(trained, digits.train.inputs, Widths(bits, bits)), BOARDS["icebreaker"], 20_000)
        for bits in (8, 4, 1)
    ]
    rom_bits = [sum(np.prod(fold.weight_rom_shape) for fold in each.folds.values()) for each in plans]
    assert rom_bits[0] > 1.7 * rom_bits[1] > 3.4 * rom_bits[2]
    assert plans[0].resources.luts > plans[1].resources.luts > plans[2].resources.luts


def test_the_width_search_stays_within_its_loss_and_is_smaller_for_a_larger_one(trained, digits, tmp_path):
    model, (images, labels) = quantised_model(trained, digits, 0), digits.validation
    tight, loose = (flow.quant(model, digits, tmp_path / f"{loss}.pt", max_loss=loss) for loss in (0.5, 8))
    assert tight["validation_accuracy"] >= accuracy(float_scores(trained, images), labels) - 0.005
    assert loose["weight_bits"] < tight["weight_bits"] < flow.info(model)["weight_bits"]
    again = flow.quant(model, digits, tmp_path / "again.pt", bits=loose["bits"])
    assert load_model(again["model"]).network.ranges == load_model(loose["model"]).network.ranges


def test_a_loss_that_no_width_meets_fails(trained, digits, tmp_path, monkeypatch):
    model = quantised_model(trained, digits, 0)
    monkeypatch.setattr(golden, "run", lambda network, images: np.zeros((len(images), 10)))
    with pytest.raises(CheckFailed, match="even 8 bits"):
        flow.quant(model, digits, tmp_path / "m.pt", max_loss=1)


def test_calibration_data_of_the_wrong_shape_and_an_unknown_layer_are_refused(trained, digits):
    with pytest.raises(BadInput, match="inputs of 8x8x1"):
        quantise(trained, digits.train.inputs[:, 1:])
    with pytest.raises(BadInput, match="layers with weights are conv1"):
        quantise(trained, digits.train.inputs, Widths.parse("C8F4,conv2=3"))
