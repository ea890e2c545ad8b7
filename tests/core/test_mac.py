import numpy as np
import pytest
from evo_export.core import BadInput, Mac
from evo_export.core.mac import parse_macs
from networks import mixed_graph


@pytest.mark.parametrize(
    ("stages", "mean", "bound"), [(1, 8.9131, 25), (2, 0.8337, 6.25), (3, 0.0708, 1.56), (4, 0.0048, 0.39)]
)
def test_errors_are_the_published_ones(stages, mean, bound):
    a, w = np.mgrid[1:256, 1:256]
    percent = 100 * Mac(stages).residue(a) * Mac(stages).residue(w) / (a * w)
    assert percent.mean() == pytest.approx(mean, abs=1e-4)
    assert percent.max() <= bound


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
