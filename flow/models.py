"""The command that trains a template, and what all that make a model share."""

import math
from pathlib import Path
from typing import Unpack

from ..core.costs import costs, weight_bits
from ..core.errors import BadInput
from ..core.model import Model
from ..core.system.files import require_writable, staged_file
from ..core.system.progress import Progress, silent
from .arguments import Location, Result, require_seed
from .inputs import Data, TableOptions, read_data


def model_path(out: Location | None, default: Path) -> Path:
    """Only an `out` that the user named may replace a model."""
    if not out and default.exists():
        raise BadInput(f"{default} exists; name it or another file with --out")
    path = Path(out or default)
    require_writable(path.parent, "model", [path.name])
    return path


def train(
    data: Data,
    out: Location | None = None,
    *,
    net: str | None = None,
    epochs: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **table: Unpack[TableOptions],
) -> Result:
    """Trains a template as it is, and quantises it to C8F4."""
    from ..quant import quantised_model
    from ..train import Recipe, default_epochs, default_net, fit, template_named

    require_seed(seed)
    if epochs is not None and not 0 < epochs < math.inf:
        raise BadInput("--epochs must be above 0")
    dataset = read_data(data, progress, **table)
    net = net or default_net(dataset.shape)
    template = template_named(net)
    path = model_path(out, Path(f"{dataset.name}-{net.lower()}.pt"))
    graph = template.original(dataset.shape, dataset.task.width)
    recipe = Recipe(epochs or default_epochs(len(dataset.train.targets)))
    trained = fit(graph, dataset, recipe, seed=seed, report=lambda done: progress("Training", done))
    return save(quantised_model(trained.network, dataset, seed, progress=progress), path)


def summary(model: Model) -> Result:
    cost = costs(model.network.graph)
    sizes = {"mults": cost.mults, **vars(cost), "weight_bits": weight_bits(model.network)}
    validation = {f"validation_{key}": value for key, value in model.origin.validation.items()}
    return {"metric": model.origin.metric} | validation | sizes | preprocessing(model)


def preprocessing(model: Model) -> Result:
    return {"preprocessing": model.origin.preprocessing} if model.origin.preprocessing else {}


def save(model: Model, path: Path) -> Result:
    with staged_file(path, "model") as draft:
        draft.write_bytes(model.to_bytes())
    return {"model": str(path)} | summary(model)
