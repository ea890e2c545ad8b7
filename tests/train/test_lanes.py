import copy

import numpy as np
import pytest
import torch
from evo_export.core.graph import INPUT, Graph
from evo_export.core.layers import Conv, Dense, MaxPool, Shape
from evo_export.search.genome import ConvBlock, Genome
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.train.lanes import LANES
from evo_export.train.modules import Regularisers, TrainableNet
from evo_export.train.muon import orthogonal
from hypothesis import example, given, settings
from networks import random_window, seeds


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def convolutions(seed):
    """Any window, unsorted kernels, depthwise layers, and pools that leave rows over."""
    rng, layers = np.random.default_rng(seed), []
    shape = here = Shape(*rng.integers(1, (14, 14, 6)).tolist())

    def finished():
        return Graph(shape, (*layers, Dense("scores", (layers[-1].name,), 3, relu=False)))

    for number in range(3):
        (size, stride, padding), depthwise = random_window(rng, here), bool(rng.random() < 0.3)
        count = here.channels if depthwise else int(rng.integers(1, 11))
        smaller = [tuple(side - 2 * int(rng.integers((side + 1) // 2)) for side in size) for _ in range(count - 1)]
        source = layers[-1].name if layers else INPUT
        layers.append(
            Conv(f"conv{number}", (source,), (*smaller, size), rng.random() < 0.7, stride, padding, depthwise)
        )
        if rng.random() < 0.5:
            here = finished().shapes[layers[-1].name]
            size = tuple(int(rng.integers(1, min(side, 3) + 1)) for side in here[:2])
            layers.append(MaxPool(f"pool{number}", (layers[-1].name,), size))
        here = finished().shapes[layers[-1].name]
    return finished()


@settings(max_examples=40)
@given(seeds)
@example(175244)  # Its maps are strided and one column wide, which oneDNN gets wrong with AVX-512.
@example(801)  # torch's own convolution, in place of oneDNN's, gets its gradients wrong.
@example(20)  # Batch norm's gradient is wrong if its maps of one column have an unusual stride.
def test_the_lanes_agree_with_torch_on_scores_gradients_and_statistics(seed):
    assert_lanes_agree(convolutions(seed), seed, blocks_in_lanes=3)


@pytest.mark.parametrize(("shape", "kernels"), [((9, 8, 2), ((3, 1), (3, 3))), ((1, 50, 2), ((1, 3), (1, 15)))])
def test_the_lanes_take_skips_bottlenecks_dilation_and_an_average(shape, kernels):
    dilation = 2 if shape[0] == 1 else 1
    blocks = (
        ConvBlock(kernels * 2, pool=True),
        ConvBlock(kernels * 3, dilation=dilation),
        ConvBlock(kernels * 2, skip=2),
        ConvBlock(((1, 1),) * 6),
        ConvBlock(kernels * 3, depthwise=True, dilation=dilation),
        ConvBlock(((1, 1),) * 4, skip=3, linear=True),
    )
    graph = OpenSpace(Shape(*shape), 3, Limits()).graph(Genome(blocks, (), average=True))
    assert_lanes_agree(graph, 0, blocks_in_lanes=9)


def assert_lanes_agree(graph, seed, blocks_in_lanes):
    torch.manual_seed(seed)
    ours = TrainableNet(graph, Regularisers(0))
    for block in filter(lambda block: block.bias.requires_grad, ours.blocks):
        block.gain.data.uniform_(0.5, 2), block.bias.data.normal_(0, 0.3)
    theirs = copy.deepcopy(ours)
    theirs.in_lanes = []
    assert len(ours.in_lanes) == blocks_in_lanes
    pixels, wanted = 255 * torch.rand(2 * LANES, *ours.graph.input_shape), torch.randn(2 * LANES, 3)
    found = []
    for model in (ours, theirs):
        scores = model(pixels)
        (scores * wanted).sum().backward()
        gradients = torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])
        found.append([scores.detach(), gradients, *model.buffers()])
    for one, other in zip(*found, strict=True):
        assert (one - other).norm() <= 5e-3 * other.norm() + 1e-5


def test_muon_evens_out_the_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonal(torch.randn(8, 30) * torch.logspace(0, 1.5, 8)[:, None]))
    assert values.min() > 0.6 and values.max() < 1.3


def test_a_model_keeps_nothing_on_the_processor_when_it_moves_to_another_device():
    """The meta device refuses to mix with CPU tensors, as CUDA does."""
    model = TrainableNet(convolutions(1), Regularisers(0.1)).to("meta")
    model(torch.zeros(LANES, *model.graph.input_shape, dtype=torch.uint8, device="meta")).sum().backward()
    assert all(each.grad.is_meta for each in model.parameters() if each.requires_grad)
