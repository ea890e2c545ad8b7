"""The order in which widths are put to the planner, with made-up harms and a made-up planner."""

import itertools

import numpy as np
from evo_export.core.costs import layer_mults
from evo_export.quant import Quantisation, Widths
from evo_export.quant.harm import Harm
from evo_export.quant.models import Quantiser
from evo_export.quant.narrowing import MEMORY_WEIGHTS, Narrowing, least_harmful
from evo_export.targets.boards import BOARDS
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import chain

GRAPH = chain((8, 8, 1), [(3, 3)] * 8, [(3, 3)] * 8, 10)
LOWEST = np.array([1, 1, 1, 8, 3, 3])


def made_up_harm(seed):
    sensitivities = np.random.default_rng(seed).lognormal(size=(len(LOWEST), 1))
    return Harm(GRAPH, sensitivities / 4.0 ** np.arange(9), LOWEST, np.array([3, 4, 5]))


def narrowings(harm):
    return [Narrowing(harm, BOARDS["icebreaker"], 100, weight) for weight in MEMORY_WEIGHTS]


def size(widths):
    return sum(
        layer_mults(GRAPH, layer) * (widths.of(layer) + 1) // 2 * (widths.read_by(layer) + 4)
        for layer in GRAPH.weighted()
    )


@given(st.integers(0, 1000))
@settings(max_examples=10)
def test_along_a_path_the_cost_falls_and_the_harm_rises_to_its_limit(seed):
    harm = made_up_harm(seed)
    narrowing = narrowings(harm)[1]
    path = np.array(narrowing.path())
    assert (path[0] == 8).all() and (path[-1] == LOWEST).all()
    assert (np.diff(narrowing.cost(path)) < 0).all() and (np.diff(harm.of(path)) > 0).all()
    limit = harm.of(path[-1]) / 10
    assert harm.of(narrowing.path(limit)[-1]) <= limit


@given(st.integers(0, 1000), st.floats(0.2, 0.8))
@settings(max_examples=10)
def test_every_offer_is_placed_and_the_first_beats_all_uniform_widths(seed, share):
    harm = made_up_harm(seed)

    def is_placed(widths):
        return size(widths) <= share * size(Widths(8, 8))

    offers = list(least_harmful(narrowings(harm), is_placed))
    assert offers and all(is_placed(harm.widths(genes)) for genes in offers)
    assert harm.of(offers[0]) == min(map(harm.of, offers))
    for weights, operands in itertools.product(range(1, 9), range(3, 9)):
        uniform = np.array([weights] * 3 + [8, operands, operands])
        assert not is_placed(harm.widths(uniform)) or harm.of(offers[0]) <= 1.03 * harm.of(uniform)


def test_widths_are_found_even_where_the_narrowest_are_not_placed():
    harm = made_up_harm(0)

    def is_placed(widths):
        return 0.25 < size(widths) / size(Widths(8, 8)) < 0.5

    assert not is_placed(harm.widths(LOWEST))
    assert is_placed(harm.widths(next(least_harmful(narrowings(harm), is_placed))))


def test_nothing_is_offered_where_nothing_is_placed():
    assert not list(least_harmful(narrowings(made_up_harm(0)), lambda widths: False))


@given(st.tuples(*(st.integers(int(lowest), 8) for lowest in LOWEST)))
@settings(max_examples=30)
def test_the_text_of_any_genes_gives_them_again(genes):
    widths = Widths.parse(str(made_up_harm(0).widths(np.array(genes))))
    first, *others = GRAPH.weighted()
    assert [widths.of(layer) for layer in (first, *others)] == list(genes[:3])
    assert [widths.read_by(layer) for layer in others] == list(genes[4:])


def test_the_summed_harm_is_near_the_divergence_of_the_whole(trained, digits):
    quantiser = Quantiser(trained, digits, 0)
    harm = quantiser.harm
    genes = np.maximum(harm.lowest, 3)
    model = quantiser.model(Quantisation(harm.widths(genes)))
    divergence = quantiser.meter.of_network(model.network, model.score_step).divergence
    assert divergence / 3 < harm.of(genes) < 3 * divergence
