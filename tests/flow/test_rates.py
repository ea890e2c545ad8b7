"""A rate picks the widths. The rates here come from the planner, so that they follow its costs."""

from pathlib import Path

import msgspec
import pytest
from evo_export import flow
from evo_export.core import BadInput, load_model
from evo_export.core.errors import DoesNotFit
from evo_export.flow import fitting
from evo_export.quant import Quantisation, Widths, quantised_model
from evo_export.quant.models import Quantiser
from evo_export.quant.widths import WIDEST
from evo_export.rtl.plan import meets, plan
from evo_export.search.widths_for_rate import WidthPicker
from evo_export.targets.boards import BOARDS
from evo_export.train import Recipe, fit
from networks import chain

pytestmark = pytest.mark.usefixtures("built")
BOARD = BOARDS["icebreaker"]


@pytest.fixture(scope="module")
def model(trained, digits):
    return quantised_model(trained, digits, 0)


@pytest.fixture(scope="module")
def usual_rate(model):
    return plan(model.network, BOARD, "max").images_per_s


@pytest.fixture
def run(model, digits, tmp_path):
    return lambda **options: flow.run(digits, tmp_path, model=model, board=BOARD.name, **options)


def network_of(result):
    return load_model(result["model"]).network


def test_a_rate_that_the_model_meets_changes_nothing_and_a_higher_one_narrows_it(run, model, usual_rate, digits):
    slow = run(rate=usual_rate / 2)
    assert slow["bits"] == "C8F4" and Path(slow["model"]).read_bytes() == model.to_bytes()

    rate = int(1.3 * usual_rate)
    assert not meets(model.network, BOARD, rate)
    said = []
    fast = run(rate=rate, progress=lambda step, done=None: said.append(step))
    assert plan(network_of(fast), BOARD, rate).images_per_s >= rate
    assert f"The widths are {fast['bits']}" in said and "prune" not in fast
    assert fast["accuracy"] > fast["float_accuracy"] - 0.03
    assert Widths.parse(fast["bits"]) == Widths.of_network(network_of(fast))

    # Each rate has its own file, and neither is made again.
    assert Path(slow["model"]).name == "quantised.pt" != Path(fast["model"]).name
    said.clear()
    for earlier, again in ((slow, usual_rate / 2), (fast, rate)):
        assert run(rate=again, progress=lambda step, done=None: said.append(step))["model"] == earlier["model"]
    assert "Quantising" not in said


def test_named_bits_stay_and_their_refusal_has_their_accuracy(run, usual_rate):
    with pytest.raises(DoesNotFit, match=r"--rate \d+ fits.* have \d+\.\d+% test accuracy; without --bits"):
        run(rate=1.3 * usual_rate, bits="C8F4")


def test_max_is_faster_than_the_usual_widths_and_stays_within_its_loss(model, digits, usual_rate, tmp_path):
    meter = Quantiser(model.float_network, digits, 0).meter
    found = load_model(flow.quant(model, digits, tmp_path / "m.pt", board=BOARD.name, rate="max")["model"])
    assert meter.of_network(found.network, found.score_step).is_within(1)
    assert plan(found.network, BOARD, "max").images_per_s > usual_rate


def test_a_rate_out_of_reach_is_refused_with_one_that_works(run, built, model, digits, tmp_path):
    with pytest.raises(DoesNotFit, match=r"no widths reach it\. --rate \d+ fits, with .*% test accuracy at C") as error:
        run(rate=1e8)
    assert not built and not list(tmp_path.iterdir())
    offer = error.value.details
    again = flow.quant(model, digits, tmp_path / "m.pt", bits=offer["bits"])
    assert flow.evaluate(again["model"], digits)["accuracy"] == offer["accuracy"]
    assert meets(network_of(again), BOARD, offer["best_rate"])


def test_widths_that_lose_too_much_are_refused_with_the_place(model, digits, tmp_path, monkeypatch):
    # With no crowded chip to fall back on, only the narrowest widths reach their own fastest rate.
    board = msgspec.structs.replace(BOARD, easily_routed_share=1)
    monkeypatch.setitem(BOARDS, BOARD.name, board)
    narrowest = quantised_model(model.float_network, digits, 0, Quantisation(Widths(2, 2, activations=3)))
    rate = int(0.98 * plan(narrowest.network, board, "max").images_per_s)
    with pytest.raises(DoesNotFit, match=r"lose .* most of it in the layer \w+, which --max-loss \d+ accepts") as error:
        flow.quant(model, digits, tmp_path / "m.pt", board=BOARD.name, rate=rate, max_loss=0.5)
    assert error.value.details["lost"] > 0.5 and error.value.details["best_rate"] < rate


def test_pruning_comes_when_no_widths_do(run, usual_rate, monkeypatch):
    monkeypatch.setattr(WidthPicker, "for_rate", lambda self, rate: None)
    monkeypatch.setattr(WidthPicker, "_narrowest_within", lambda self, limit: None)
    rate = int(1.2 * usual_rate)
    result = run(rate=rate, max_loss=20)
    assert result["prune"]["units_after"] < result["prune"]["units_before"]
    assert meets(network_of(result), BOARD, rate)
    monkeypatch.setattr(fitting, "_MOST_PRUNED_SPEED_UP", 1)
    with pytest.raises(DoesNotFit, match="too many"):
        run(rate=rate + 1, max_loss=20)


def test_a_net_with_nothing_to_prune_is_refused_with_its_best_rate(digits, tmp_path):
    floats = fit(chain((8, 8, 1), 10), digits, Recipe(2), seed=0).network
    model = quantised_model(floats, digits, 0, Quantisation(WIDEST))
    rate = 4 * plan(model.network, BOARD, "max").images_per_s
    with pytest.raises(DoesNotFit, match=r"--rate \d+ fits"):
        flow.run(digits, tmp_path, model=model, board=BOARD.name, rate=rate)


def test_the_chip_is_crowded_only_where_all_else_loses_too_much(model, digits, usual_rate):
    quantiser = Quantiser(model.float_network, digits, 0)
    rate = usual_rate / 2
    luts = plan(model.network, BOARD, rate).resources.luts

    def picked(share_of_usual):
        board = msgspec.structs.replace(BOARD, easily_routed_share=share_of_usual * luts / BOARD.capacity.luts)
        assert not meets(model.network, board, rate, crowded=False)
        network = WidthPicker(quantiser, Quantisation(), board, model).for_rate(rate).model.network
        return network, meets(network, board, rate, crowded=False)

    narrowed, routes_easily = picked(0.88)
    assert routes_easily and narrowed is not model.network
    assert picked(0.3) == (model.network, False)


@pytest.mark.parametrize("speed_up", [1.3, None])
def test_fine_tuning_keeps_the_rate(model, digits, usual_rate, tmp_path, speed_up):
    said = []
    rate = speed_up * usual_rate if speed_up else "max"
    options = {"board": BOARD.name, "rate": rate, "budget": "10m", "fine_tune": 0.5}
    result = flow.quant(model, digits, tmp_path / "m.pt", **options, progress=lambda step, done=None: said.append(step))
    assert "Fine-tuning" in said and meets(network_of(result), BOARD, (speed_up or 1.03) * usual_rate)


def test_fine_tuning_that_would_miss_the_rate_is_dropped(trained, digits):
    def is_tuned(admits):
        how = Quantisation(Widths(2, 2), epochs=1, admits=admits)
        return quantised_model(trained, digits, 0, how).origin.fine_tuned

    assert is_tuned(lambda network: True) and not is_tuned(lambda network: False)


@pytest.mark.slow
def test_a_searched_net_is_narrowed_like_the_user_s(digits, tmp_path):
    small = {"evaluations": 2, "max_mults": 8000, "board": BOARD.name}
    usual = flow.run(digits, tmp_path, **small)
    rate = int(1.1 * plan(network_of(usual), BOARD, "max").images_per_s)
    fast = flow.run(digits, tmp_path, **small, rate=rate, max_loss=10)
    assert fast["search"] == usual["search"] and Path(fast["model"]).name == "quantised.pt"
    assert usual["bits"] == "C8F4" != fast["bits"] and meets(network_of(fast), BOARD, rate)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"rate": 100, "bits": "C4F4"}, "--rate chooses the widths"), ({"board": "icebreaker"}, "where --rate")],
)
def test_options_that_contradict_a_rate_are_refused(model, options, cause):
    with pytest.raises(BadInput, match=cause):
        flow.quant(model, "digits", **options)
