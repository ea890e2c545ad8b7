"""Networks that nothing was tuned to: random points of the search space, with random weights."""

from collections.abc import Iterator

import numpy as np
import torch
from evo_export.core import BOARDS, Graph, Model, Shape
from evo_export.core.model import Origin
from evo_export.core.vectors import synthetic_images
from evo_export.quant import quantise
from evo_export.search.genome import Space
from evo_export.train import TEMPLATES
from evo_export.train.modules import Classifier

SPACES = (
    Space(TEMPLATES["lenet"], Shape(28, 28, 1), 10, max_mults=700_000, board=BOARDS["ulx3s-85f"]),
    Space(TEMPLATES["five-layer"], Shape(32, 32, 3), 10, max_mults=2_400_000, board=BOARDS["ulx3s-85f"]),
    Space(TEMPLATES["six-layer"], Shape(24, 40, 1), 12, max_mults=1_200_000, board=BOARDS["ulx3s-85f"]),
)


def random_graphs(count: int, seed: int, spaces: tuple[Space, ...] = SPACES) -> Iterator[Graph]:
    rng = np.random.default_rng(seed)
    for index in range(count):
        space = spaces[index % len(spaces)]
        yield space.graph(space.repair(space.random(rng), rng))


def untrained_model(graph: Graph) -> Model:
    torch.manual_seed(0)
    images, classifier = synthetic_images(graph.input_shape, 16), Classifier(graph, dropout=0)
    with torch.no_grad():
        for _ in range(30):  # settles batch norm, which gives the layers the scales of trained ones
            classifier(torch.tensor(images))
    floats, classes = classifier.fold(), tuple(map(str, range(graph.classes)))
    return Model(floats, quantise(floats, images), classes, Origin("none", "", 0, 0, 0))
