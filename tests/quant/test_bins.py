import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BadInput, load_model
from evo_export.quant import Quantisation, Strategy, Widths, quantised_model
from evo_export.quant.bins import at_width, binned, boundaries, uniform_genes
from evo_export.quant.rounding import nearest
from hypothesis import given
from hypothesis import strategies as st
from networks import seeds

bits = st.integers(1, 8)


def test_each_gene_cuts_what_the_one_above_it_left():
    assert boundaries(np.array([0.5, 0.2, 0.25])) == pytest.approx([0.1, 0.2, 0.4])


@given(bits, seeds)
def test_even_genes_round_to_the_nearest_and_any_genes_keep_the_order(bits, seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.normal(0, 2 ** (bits - 1), 200))
    assert (binned(values, uniform_genes(bits)) == nearest(values, bits)).all()
    found = binned(values, rng.random(2**bits - 1))
    assert (np.diff(found) >= 0).all() and (nearest(found * 1.0, bits) == found).all()


@given(bits, bits, seeds)
def test_a_warm_start_keeps_the_cuts_that_both_widths_share(one, other, seed):
    genes = np.random.default_rng(seed).random(2**one - 1)
    narrow, wide = sorted([boundaries(genes), boundaries(at_width(genes, other))], key=len)
    assert np.isin(narrow, wide).all() and len(at_width(genes, other)) == 2**other - 1


def test_the_thesis_genome_has_its_published_size_and_evolves(trained, digits):
    first, later = (quantised_model(trained, digits, 0, Quantisation(Widths(), Strategy(4, n))) for n in (1, 30))
    assert sum(map(len, first.bins.values())) == 1080
    assert [each.bias_bits for each in first.network.parameters.values()] == [8, 8, 4, 4]
    assert later.origin.validated > first.origin.validated


def test_a_warm_start_begins_where_an_earlier_run_ended(trained, digits, tmp_path):
    model, options = quantised_model(trained, digits, 0), {"method": "thesis", "bits": "W3B3", "population": 4}
    earlier = flow.quant(model, digits, tmp_path / "a.pt", generations=30, **options)
    warm = flow.quant(model, digits, tmp_path / "b.pt", generations=1, warm_start=earlier["model"], seed=0, **options)
    assert warm["validation_accuracy"] >= earlier["validation_accuracy"] - 0.01 and load_model(warm["model"]).bins
    flow.quant(model, digits, tmp_path / "plain.pt", method="linear", bits="C8F4")
    with pytest.raises(BadInput, match="no evolved bins"):
        flow.quant(model, digits, tmp_path / "c.pt", warm_start=tmp_path / "plain.pt", **options)
