"""The integers follow the user's float model on the user's own values, or the command fails and says where."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import CheckFailed, load_model
from evo_export.quant import LosesTooMuch, Widths, models
from evo_export.quant.input_width import most_input_bits
from evo_export.quant.losses import LossMeter
from evo_export.train import float_scores
from hypothesis import given, settings
from networks import chain, seeds
from onnx_models import Net, run_file, save_data

COUNT = 2500
TESTED = 1000
TAILS = (
    lambda rng, shape: rng.normal(size=shape),
    lambda rng, shape: rng.uniform(size=shape),
    lambda rng, shape: rng.lognormal(0, 2, shape),
    lambda rng, shape: rng.standard_t(2, shape),
    lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.3),
)


def wild_model(seed, is_signal, width):
    """A model that brings its inputs' wild units and offsets to order itself, and some inputs for it."""
    rng = np.random.default_rng(seed)
    channels = int(rng.integers(2, 6))
    shape = (channels, 16) if is_signal else (channels,)
    plain = np.stack([TAILS[rng.integers(len(TAILS))](rng, (COUNT, *shape[1:])) for _ in range(channels)], axis=1)
    # No integer network can follow a value past all that it was made with.
    axes = (0, 2) if is_signal else 0
    plain = plain.clip(plain[:-TESTED].min(axes, keepdims=True), plain[:-TESTED].max(axes, keepdims=True))
    by_channel = (channels, 1) if is_signal else (channels,)
    units = 10 ** rng.uniform(-4, 4, by_channel)
    offsets = units * rng.choice([0, 3, -300], by_channel)
    net = Net("N", *shape, seed=seed)
    x = net.Div(net.Sub(net.x, offsets), units)
    if is_signal:
        x = net.conv(x, 8, channels, 3, pads=[int(rng.integers(2))] * 2)
        x = net.Flatten(net.GlobalAveragePool(net.Relu(x)))
    else:
        x = net.Relu(net.dense(x, net.weights(8, channels), rng.normal(0, 0.3, 8)))
    net.dense(x, 3 * net.weights(width, 8))
    return net, (plain * units + offsets).astype(np.float32)


@settings(max_examples=8)
@given(seeds)
def test_a_wild_model_is_followed_or_refused(seed):
    is_signal = seed % 2 == 1
    is_regressor = seed % 3 == 0
    net, inputs = wild_model(seed, is_signal, 1 if is_regressor else 3)
    with tempfile.TemporaryDirectory() as scratch:
        path = net.save(Path(scratch, "m.onnx"))
        if not is_regressor:  # every class gets its share
            net.Sub(net.nodes[-1].output[0], np.median(run_file(path, inputs)[0], axis=0))
            path = net.save(path)
        (theirs,) = run_file(path, inputs)
        noise = np.random.default_rng(seed).normal(size=theirs.shape)
        targets = theirs + noise * theirs.std() / 2 if is_regressor else theirs.argmax(axis=1)
        try:
            result = flow.evaluate(path, save_data(Path(scratch, "d.npz"), inputs, targets, TESTED))
        except LosesTooMuch as error:
            assert error.details["lost"] > 2 and "most of it in the" in str(error)
            return
    if is_regressor:
        assert result["float_rmse"] == pytest.approx(np.sqrt(np.square(theirs - targets)[-TESTED:].mean()), rel=2e-3)
        assert result["rmse"] < 1.06 * result["float_rmse"]
    else:
        # The limit of 2 points was held on other samples than these.
        assert result["float_accuracy"] > 0.997 and result["accuracy"] > 0.96


def quantised(tmp_path, net, inputs, targets=None, **options):
    path = net.save(tmp_path / "m.onnx")
    targets = run_file(path, inputs)[0].argmax(axis=1) if targets is None else targets
    data = save_data(tmp_path / "d.npz", inputs.astype(np.float32), targets, TESTED)
    model = load_model(flow.quant(path, data, tmp_path / "m.pt", **options)["model"])
    return model, flow.evaluate(model, data)


def threshold(weights, level):
    net = Net("N", len(weights))
    sides = net.Relu(net.dense(net.x, [weights, -np.array(weights)], [-level, level]))
    net.dense(sides, [[0, 5], [5, 0]])
    return net


def drifting(swing, scale=1.0):
    """A signal whose class is the sign of a small step, on a baseline that swings far more."""
    rng = np.random.default_rng(0)
    steps = np.arange(8) // 4 * rng.choice([-1, 1], (COUNT, 1, 1)) + rng.normal(0, 0.2, (COUNT, 1, 8))
    net = Net("N", 1, 8)
    differences = net.Conv(net.x, np.array([[[-1.0, 1]], [[1, -1]]]) / scale)
    net.dense(net.Flatten(net.GlobalMaxPool(net.Relu(differences))), 8 * np.eye(2))
    return net, scale * (rng.uniform(0, swing, (COUNT, 1, 1)) + 2 + steps)


@pytest.mark.parametrize("weights", [[1, 0], [1, 0.3]])
def test_a_threshold_in_the_bulk_of_a_heavy_tail_stays_sharp(tmp_path, weights):
    rng = np.random.default_rng(0)
    inputs = np.column_stack([rng.lognormal(0, 2.5, COUNT), rng.normal(size=COUNT)])
    _, result = quantised(tmp_path, threshold(weights, 0.5), inputs)
    assert result["float_accuracy"] == 1 and result["accuracy"] >= 0.99


def test_an_activation_with_a_large_offset_keeps_its_resolution(tmp_path):
    net = Net("N", 2)
    net.dense(net.Relu(net.dense(net.x, np.eye(2), 500)), 5 * np.eye(2))
    _, result = quantised(tmp_path, net, np.random.default_rng(0).normal(size=(COUNT, 2)))
    assert result["accuracy"] >= 0.98


@pytest.mark.parametrize(("swing", "scale", "is_wide"), [(5, 1, False), (2000, 1, True), (2000, 4e-4, True)])
def test_the_input_is_wide_only_where_8_bits_lose(tmp_path, swing, scale, is_wide):
    """At the small scale all values lie from 0 to 1, and must still not be rounded as pixels."""
    model, result = quantised(tmp_path, *drifting(swing, scale))
    assert (model.network.encoding.bits > 8) == is_wide
    assert result["float_accuracy"] == 1 and result["accuracy"] >= 0.99


def test_what_16_bits_cannot_hold_fails_and_names_the_input(tmp_path):
    net, inputs = drifting(2e5)
    with pytest.raises(LosesTooMuch, match="the input's precision") as failure:
        quantised(tmp_path, net, inputs)
    assert failure.value.exit_status == 1 and not (tmp_path / "m.pt").exists()
    with pytest.raises(CheckFailed, match=r"even 8 bits .* the input's precision"):
        quantised(tmp_path, net, inputs, max_loss=1)
    _, accepted = quantised(tmp_path, net, inputs, bits="C8F4")
    assert accepted["float_accuracy"] > 0.99 and accepted["accuracy"] < 0.8


def test_a_baseline_method_is_held_to_the_limit_too(tmp_path):
    with pytest.raises(LosesTooMuch, match="leave out --method"):
        quantised(tmp_path, *drifting(2000), method="thesis", generations=1)


def test_a_layer_that_needs_wider_weights_is_named_with_the_bits_that_pass(tmp_path):
    rng = np.random.default_rng(0)
    net = Net("N", 60)
    weights = np.r_[1, np.full(59, 0.06)]
    net.dense(net.Relu(net.dense(net.x, [weights], 9)), [[-20], [20]], [180, -180])
    inputs = rng.uniform(-1, 1, (COUNT, 60))
    with pytest.raises(LosesTooMuch, match="the layer dense1; --bits") as failure:
        quantised(tmp_path, net, inputs)
    _, result = quantised(tmp_path, net, inputs, bits=failure.value.details["bits"])
    assert result["accuracy"] > 0.97


@pytest.mark.parametrize(("weight_bits", "input_bits"), [(4, 16), (8, 13)])
def test_a_wide_input_leaves_room_for_the_worst_sum(weight_bits, input_bits):
    assert most_input_bits(chain((1, 1, 1000), 8, 2), Widths(8, weight_bits)) == input_bits
    assert (1000 << weight_bits - 1) * ((1 << input_bits) - 1) < 1 << 30


def test_chance_on_a_small_split_is_no_proven_loss_but_counts_against_a_named_limit(trained, digits):
    small = replace(digits, validation=digits.validation.take(slice(30)))
    meter = LossMeter(trained, small)
    scores = float_scores(trained, meter.inputs)
    right = np.flatnonzero(scores[:30].argmax(axis=1) == small.validation.targets)
    for count, is_proven in ((1, False), (10, True)):
        changed = scores.copy()
        changed[right[:count]] *= -1
        loss = meter.of_scores(changed)
        assert not loss.is_within(2) and (loss.proven > 2) == is_proven


def test_samples_that_a_model_was_trained_on_cannot_vouch_for_it(trained, digits):
    """This network is right on every validation sample, and wrong on all else."""
    for is_seen in (False, True):
        meter = LossMeter(trained, replace(digits, seen_in_training=is_seen))
        scores = float_scores(trained, meter.inputs)
        scores[len(digits.validation.targets) :] *= -1
        loss = meter.of_scores(scores)
        assert not loss.is_within(10) and (loss.proven > 2) == is_seen


def test_a_class_that_is_rare_counts_in_full(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(3 * COUNT, 2))
    model, result = quantised(tmp_path, threshold([1, 0.4], 2.2), inputs, max_loss=2)
    assert model.origin.metric == "balanced_accuracy" and result["balanced_accuracy"] > 0.96
    assert flow.prune(model, tmp_path / "d.npz", tmp_path / "p.pt", max_loss=3)["balanced_accuracy_after"] > 0.95


def test_train_holds_the_limit_unless_the_widths_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "DEFAULT_MAX_LOSS", -100)
    options = {"net": "leaf-mlp", "epochs": 1}
    with pytest.raises(LosesTooMuch, match="at C8F4"):
        flow.train("digits", tmp_path / "m.pt", **options)
    assert flow.train("digits", tmp_path / "m.pt", bits="C8F4", **options)
