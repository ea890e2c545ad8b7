from dataclasses import replace

import numpy as np
import pytest
from evo_export.core import BadInput, Mac
from evo_export.core.mac import EXACT, MITCHELL, parse_macs
from networks import chain, mixed_graph, random_network, with_mac
from plain_arithmetic import product


@pytest.mark.parametrize(
    ("stages", "mean", "bound"), [(1, 8.9131, 25), (2, 0.8337, 6.25), (3, 0.0708, 1.56), (4, 0.0048, 0.39)]
)
def test_errors_are_the_published_ones(stages, mean, bound):
    a, w = np.mgrid[1:256, 1:256]
    percent = 100 * Mac(stages).residue(a) * Mac(stages).residue(w) / (a * w)
    assert percent.mean() == pytest.approx(mean, abs=1e-4)
    assert percent.max() <= bound


@pytest.mark.parametrize("mac", [EXACT, MITCHELL, Mac(1), Mac(2), Mac(3)], ids=str)
def test_all_products_and_their_terms_match_the_published_multiplier(mac):
    a, w = np.mgrid[-128:256, -128:128]
    products = mac.product(a, w)
    assert (products == np.vectorize(lambda a, w: product(int(a), int(w), mac))(a, w)).all()
    parts = np.array([term.activations[a] * term.weights[w] for term in mac.terms()])
    assert (parts.sum(axis=0) == products).all()
    # The golden model's choice of a float rests on the first, and the bounds of a sum on the second.
    assert (abs(parts).sum(axis=0) <= 2 * abs(a * w)).all()
    assert (np.diff(products, axis=0) * w[1:] >= 0).all()
    assert Mac.parse(str(mac)) == mac


def test_narrow_weights_need_fewer_terms():
    assert [len(MITCHELL.terms(np.arange(-limit, limit))) for limit in (2, 8, 128)] == [1, 4, 8]


def test_sum_bounds_allow_for_a_product_above_the_exact_one():
    network = random_network(chain((1, 1, 1), 2, 1))
    hidden = replace(network.parameters["dense1"], output_bits=5)
    last = replace(network.parameters["scores"], weights=np.reshape([31, -17], (1, 1, 1, 2)), bias=[0], weight_bits=8)
    network = network.with_parameters({"dense1": hidden, "scores": last})
    layer = network.graph.layers[-1]
    assert network.sum_range(layer) == (31 * -17, 31 * 31)
    assert with_mac(network, MITCHELL).sum_range(layer) == (32 * -18, 32 * 32)


def test_four_bit_weights_are_exact_from_three_stages():
    assert Mac(2).residue(np.arange(-8, 8)).any()
    assert not Mac(3).residue(np.arange(-8, 8)).any()


def test_later_entries_win():
    macs = parse_macs("ILM:2, conv1=exact", mixed_graph())
    assert macs == {"conv1": Mac(), "conv3": Mac(2), "dense4": Mac(2), "scores": Mac(2)}


@pytest.mark.parametrize("text", ["ilm", "ilm:0", "ilm:8", "pool2=exact", "fast", ""])
def test_unknown_multipliers_and_layers_are_refused(text):
    with pytest.raises(BadInput):
        parse_macs(text, mixed_graph())
