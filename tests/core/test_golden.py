import numpy as np
import pytest
from evo_export.core import Add, BadInput, Lookup, MaxPool, golden
from evo_export.core.vectors import stored_vectors, synthetic_images
from hypothesis import given, settings
from networks import extreme_network, mixed_graph, random_network, seeds, wild_network


def product(a, w, stages):
    """The ILM as published, with shifts and adds; with no stages, the exact product."""
    if not stages:
        return a * w
    sign, a, w, total = -1 if (a < 0) != (w < 0) else 1, abs(a), abs(w), 0
    for _ in range(stages):
        if a and w:
            i, j = a.bit_length() - 1, w.bit_length() - 1
            a, w = a - (1 << i), w - (1 << j)
            total += (1 << i + j) + (a << j) + (w << i)
    return sign * total


def plain_loops(network, image):
    values = {"input": image.astype(object)}
    for layer in network.graph.layers:
        x, (size, stride, padding) = values[layer.inputs[0]], network.graph.window(layer)
        y = values[layer.name] = np.zeros(network.graph.shapes[layer.name], object)
        for row, column, channel in np.ndindex(y.shape):
            top, left = row * stride[0] - padding[0], column * stride[1] - padding[1]
            if isinstance(layer, Lookup):
                y[row, column, channel] = int(
                    network.tables[layer.name][x[row, column, channel] - network.operands(layer).low]
                )
                continue
            if isinstance(layer, MaxPool):
                y[row, column, channel] = x[max(top, 0) : top + size[0], max(left, 0) : left + size[1], channel].max()
                continue
            p = network.parameters[layer.name]
            total = int(p.bias[channel])
            for (i, j, c), w in np.ndenumerate(p.weights[channel]):
                c = channel if layer.depthwise else c
                if isinstance(layer, Add):
                    operand = values[layer.inputs[j]][row, column, c]
                elif 0 <= top + i < x.shape[0] and 0 <= left + j < x.shape[1]:
                    operand = x[top + i, left + j, c]
                else:
                    operand = 0 if p.pad is None else int(p.pad[c])
                total += product(operand, int(w), p.mac.stages)
            m, s, (low, high) = int(p.multiplier[channel]), int(p.shift[channel]), network.ranges[layer.name]
            y[row, column, channel] = min(max(total * m + (1 << s - 1) >> s, low), high)
    return y.ravel().tolist()


@settings(max_examples=60)
@given(seeds)
def test_equals_plain_loops_on_python_integers(seed):
    network = wild_network(seed)
    images = synthetic_images(network.graph.input_shape, 2, seed)
    assert golden.run(network, images).tolist() == [plain_loops(network, image) for image in images]


@pytest.mark.parametrize("weight", [127, -128])
def test_the_largest_sums_are_exact(weight):
    network, white = extreme_network(weight), np.full((1, 6, 6, 1), 255, np.uint8)
    scores = golden.run(network, white)[0]
    assert abs(scores).min() > 2**24
    assert scores.tolist() == plain_loops(network, white[0])


def test_all_pairs_match_the_published_multiplier():
    from evo_export.core import Mac

    a, w = np.mgrid[-128:256, -128:128]
    for stages in (1, 2, 3):
        identity = a * w - Mac(stages).residue(a) * Mac(stages).residue(w)
        assert (identity == np.vectorize(lambda a, w, k: product(int(a), int(w), int(k)))(a, w, stages)).all()


def test_batches_keep_their_order():
    network = random_network(mixed_graph())
    images = synthetic_images(network.graph.input_shape, 1500)
    assert (golden.run(network, images)[-3:] == golden.run(network, images[-3:])).all()


def test_stored_vectors_reach_varied_unsaturated_values_in_a_trained_network(trained, digits):
    from evo_export.quant import quantise

    network = quantise(trained, digits.train.inputs)
    for name, values in golden.trace(network, stored_vectors(network)).items():
        low, high = network.ranges[name]
        assert len(np.unique(values)) > 30 and ((low < values) & (values < high)).mean() > 0.2, name


@pytest.mark.parametrize("images", [np.full((1, 7, 6, 2), 1.5), np.zeros((1, 2, 7, 6), np.uint8)])
def test_wrong_images_are_refused(images):
    with pytest.raises(BadInput, match=r"takes pixels|inputs of 7x6x2"):
        golden.scores(random_network(mixed_graph()), images)
