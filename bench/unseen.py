"""Networks that nothing was tuned to: random points of the search space, with random weights."""

from collections.abc import Iterator

import numpy as np
import torch
from evo_export.core import Graph, Model, Shape
from evo_export.core.model import Origin
from evo_export.core.tasks import Classify
from evo_export.core.vectors import synthetic_images
from evo_export.quant import Widths, quantise
from evo_export.search.genome import SHAPES, ConvBlock, Genome
from evo_export.search.spaces import Limits, OnBoard, OpenSpace, TemplateSpace
from evo_export.targets import BOARDS
from evo_export.train import TEMPLATES
from evo_export.train.modules import Regularisers, TrainableNet

SPACES = tuple(
    TemplateSpace(TEMPLATES[net], shape, classes, Limits(mults, OnBoard(BOARDS["ulx3s-85f"])))
    for net, shape, classes, mults in (
        ("lenet", Shape(28, 28, 1), 10, 700_000),
        ("five-layer", Shape(32, 32, 3), 10, 2_400_000),
        ("six-layer", Shape(24, 40, 1), 12, 1_200_000),
    )
)
OPEN_SPACES = tuple(
    OpenSpace(shape, 10, Limits(mults))
    for shape, mults in ((Shape(28, 28, 1), 230_000), (Shape(32, 32, 3), 1_200_000), (Shape(1, 61, 20), 300_000))
)
"""Those of the benchmarks' searches on Fashion-MNIST and CIFAR-10, and one for a second of sound."""
SMALL_SPACES = tuple(
    OpenSpace(shape, 4, Limits(mults))
    for shape, mults in ((Shape(8, 8, 1), 6_000), (Shape(1, 1, 14), 3_000), (Shape(1, 128, 3), 40_000))
)
"""Tiny pictures, a table and an accelerometer, where the work around the products counts for most."""
_TAPS = np.prod(SHAPES, axis=1)
_SHAPE_ODDS = 0.5 * (9 / _TAPS.clip(min=9)) ** 3


def random_graphs(count: int, seed: int, spaces: tuple[TemplateSpace, ...] = SPACES) -> Iterator[Graph]:
    """Sizes are spread evenly on a log scale, and each layer favours a few shapes."""
    rng = np.random.default_rng(seed)

    def block(most: int) -> ConvBlock:
        genes = rng.choice(len(SHAPES), round(most * 8 ** -rng.random()), p=rng.dirichlet(_SHAPE_ODDS))
        return ConvBlock(tuple(SHAPES[gene] for gene in genes))

    for index in range(count):
        space = spaces[index % len(spaces)]
        units = tuple(round(most * 16 ** -rng.random()) for most in space.template.units)
        yield space.graph(space.repair(Genome(tuple(map(block, space.template.channels)), units), rng))


def open_graphs(count: int, seed: int, spaces: tuple[OpenSpace, ...] = OPEN_SPACES) -> Iterator[Graph]:
    """Nets like those that a search starts from, each near its space's limit."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        space = spaces[index % len(spaces)]
        yield space.graph(space.random(rng, space.limits.max_mults))


def untrained_model(graph: Graph, bits: str = "C8F4") -> Model:
    torch.manual_seed(0)
    images, classifier = synthetic_images(graph.input_shape, 16), TrainableNet(graph, Regularisers(0))
    with torch.no_grad():
        for _ in range(30):  # settles batch norm, which gives the layers the scales of trained ones
            classifier(torch.tensor(images))
    floats, classes = classifier.fold(), tuple(map(str, range(graph.score_count)))
    origin = Origin(
        data_name="none", data_sha256="0" * 64, split_seed=0, seed=0, metric="accuracy", validation={"accuracy": 0.0}
    )
    return Model(floats, quantise(floats, images, Widths.parse(bits)), Classify(classes), 1.0, origin)
