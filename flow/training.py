"""The command that trains a template."""

import math
from pathlib import Path

from ..core.errors import BadInput
from .models import model_path, save
from .options import TrainOptions
from .reading import read_data
from .results import SavedModel


def train(options: TrainOptions) -> SavedModel:
    """Trains a template as it is, and quantises it."""
    from ..quant import Quantisation, Widths, quantised_model
    from ..train import Recipe, default_epochs, default_net, fit, template_named

    if options.epochs is not None and not 0 < options.epochs < math.inf:
        raise BadInput("--epochs must be above 0")
    widths = Widths.parse(options.bits)
    dataset = read_data(options.data, options)
    net = options.net or default_net(dataset.shape, dataset.task)
    template = template_named(net)
    path = model_path(options.out, Path(f"{dataset.name}-{net.lower()}.pt"))
    graph = template.original(dataset.shape, dataset.task.width)
    widths.require_layers(graph)
    recipe = Recipe(options.epochs or default_epochs(len(dataset.train.targets)))
    trained = fit(graph, dataset, recipe, seed=options.seed, report=lambda done: options.progress("Training", done))
    return save(quantised_model(trained.network, dataset, options.seed, Quantisation(widths), options.progress), path)
