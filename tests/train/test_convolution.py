import numpy as np
import pytest
import torch
from evo_export.core.graph import INPUT, Graph
from evo_export.core.layers import Conv, Dense, Shape
from evo_export.train.operations import Step, multiply
from hypothesis import given, settings
from networks import random_window, seeds, sparse_graph
from torch.nn import functional


def one_layer(shape, size, stride, padding, filters):
    """Without `filters` the layer is depthwise."""
    layer = Conv("conv", (INPUT,), (size,) * (filters or shape[2]), False, stride, padding, depthwise=not filters)
    return Graph(Shape(*shape), (layer, Dense("scores", ("conv",), 2, relu=False)))


def tap_by_tap(graph, source, weights):
    layer = graph.layers[0]
    size, stride, (top, left, bottom, right) = graph.window(layer)
    rows, columns, _ = graph.shapes[layer.name]
    padded = functional.pad(source, (left, right, top, bottom))
    sums = 0
    for row, column in np.ndindex(size):
        seen = padded[:, :, row :: stride[0], column :: stride[1]][:, :, :rows, :columns]
        tap = weights[:, row, column]
        by_group = seen.unflatten(1, (graph.groups(layer), -1)), tap.unflatten(0, (graph.groups(layer), -1))
        sums = sums + torch.einsum("ngcyx,gfc->ngfyx", *by_group).flatten(1, 2)
    return sums


def compare_with_float64(graph):
    """Holds the sums and both gradients to the reference."""
    torch.manual_seed(0)
    layer = graph.layers[0]
    source = torch.randn(32, *graph.input_shape).permute(0, 3, 1, 2).requires_grad_()
    weights = torch.randn(graph.weight_shape(layer), requires_grad=True)
    taps = torch.tensor(graph.taps(layer))[..., None]
    found = multiply(graph, Step(layer, None), [source], weights * taps)
    expected = tap_by_tap(graph, source.double(), weights.double() * taps)
    upstream = torch.randn_like(found)
    results = [[sums, *torch.autograd.grad((sums * upstream).sum(), (source, weights))] for sums in (found, expected)]
    for ours, reference in zip(*results, strict=True):
        assert ours.shape == reference.shape and (ours - reference).norm() <= 1e-5 * reference.norm()


@settings(max_examples=60)
@given(seeds)
def test_dilation_and_groups_give_the_sums_and_gradients_of_plain_loops(seed):
    compare_with_float64(sparse_graph(seed))


def widths_given_to_onednn(graph):
    """torch chooses the library for a gradient as it does for the sums."""
    with torch.profiler.profile(record_shapes=True) as profile:
        compare_with_float64(graph)
    return [event.input_shapes[0][3] for event in profile.events() if event.name == "aten::mkldnn_convolution"]


@settings(max_examples=150)
@given(seeds)
def test_narrow_maps_give_the_sums_and_gradients_of_float64(seed):
    rng = np.random.default_rng(seed)
    shape = Shape(*rng.permutation(rng.integers(1, (20, 5))).tolist(), int(rng.integers(1, 10)))
    compare_with_float64(one_layer(shape, *random_window(rng, shape), filters=int(rng.choice([0, 0, 1, 2, 5, 17]))))


@pytest.mark.parametrize(
    "layer",
    [
        ((11, 4, 1), (2, 4), (3, 3), (1, 0, 1, 0), 2),
        ((4, 1, 2), (3, 1), (1, 3), (1, 0, 2, 0), 1),
        ((5, 1, 1), (3, 2), (1, 3), (2, 1, 2, 1), 5),
        ((128, 1, 6), (5, 1), (1, 1), None, 16),
        ((128, 1, 6), (5, 1), (2, 1), None, 16),
        ((1, 129, 1), (1, 4), (1, 4), (0, 1, 0, 1), 8),
        ((12, 6, 3), (3, 3), (2, 2), None, 8),
        ((32, 32, 4), (1, 1), (2, 2), None, 8),
        ((25, 5, 8), (25, 5), (25, 5), (0, 0, 0, 0), 0),
    ],
)
def test_the_shapes_that_onednn_may_get_wrong_never_reach_it(layer):
    assert widths_given_to_onednn(one_layer(*layer)) == []


def test_pictures_still_reach_onednn_and_a_depthwise_signal_does_on_its_side():
    assert widths_given_to_onednn(one_layer((16, 16, 3), (3, 3), (2, 2), None, 8)) == [16]
    assert widths_given_to_onednn(one_layer((128, 1, 6), (5, 1), (2, 1), None, 0)) == [128]
