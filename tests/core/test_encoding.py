import numpy as np
import pytest
from evo_export.core import BadInput, Numbers, Pixels
from hypothesis import given
from hypothesis import strategies as st
from networks import seeds


@given(seeds, st.integers(8, 16), st.booleans())
def test_codes_are_those_of_the_documented_rule_in_float64_even_beside_a_tie(seed, bits, saturates):
    rng = np.random.default_rng(seed)
    low, step = rng.normal(0, 1, 3) * 10.0 ** rng.integers(-6, 7, 3), 10.0 ** rng.uniform(-4, 4, 3)
    narrow = Numbers(tuple(low.tolist()), tuple(step.tolist()), saturates)
    encoding = narrow.with_bits(bits)
    ties = rng.integers(-20, 2**bits + 20, (300, 3)) + 0.5
    values = low + (ties + rng.choice([0, 1e-9, -1e-9, 1e-6, 0.3], ties.shape)) * encoding.step
    expected = np.rint((values - low) / encoding.step).clip(0, 2**bits - 1)
    assert (encoding.encode(values) == expected).all()
    # A dataset is scaled once, and then serves a model of any width.
    assert encoding.scales_like(narrow) and (encoding.rounded(narrow.scaled(values)) == expected).all()


def test_the_float_network_sees_values_unrounded_and_an_imported_one_unclipped():
    values = np.array([[0.25], [1000.0], [-3.0]])
    assert Numbers((0.0,), (1.0,), saturates=False).scaled(values).ravel().tolist() == [0.25, 1000, -3]
    assert Numbers((0.0,), (1.0,)).scaled(values).ravel().tolist() == [0.25, 256, 0]


def test_bytes_are_values_like_any_others():
    encoding = Numbers((10.0,), (0.5,))
    assert encoding.encode(np.array([[20]], np.uint8)) == encoding.encode(np.array([[20.0]])) == 20


@pytest.mark.parametrize(
    "make",
    [
        lambda: Numbers((0.0,), (0.0,)),
        lambda: Numbers((0.0,), (1.0,), bits=17),
        lambda: Numbers((0.0, 1.0), (1.0,)),
        lambda: Pixels(bits=12),
        lambda: Numbers((0.0,), (1.0,)).encode(np.array([[np.nan]])),
    ],
)
def test_what_cannot_be_encoded_is_refused(make):
    with pytest.raises(BadInput):
        make()
