"""The commands that make a model."""

import json
import math
import time
from pathlib import Path

from ..core.boards import board_named
from ..core.costs import costs, weight_bits
from ..core.errors import BadInput
from ..core.files import is_intact, require_writable, staged_file, staged_folder
from ..core.mac import parse_macs
from ..core.model import Model
from ..core.progress import Progress, silent
from ..rtl.planner import weight_room
from .arguments import Location, Result, open_data, open_model, output_path, require_seed, seconds

REFERENCES = ("ref1", "ref2", "ref3")
_RECORD = "search.json"
_SEARCH_FILES = (*(f"{name}.pt" for name in REFERENCES), "front.csv", "trials.csv", _RECORD)


def search(
    data: Location,
    out: Location | None = None,
    *,
    net: str = "lenet",
    budget: str | float = "30m",
    evaluations: int | None = None,
    max_mults: int | None = None,
    board: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """Searches kernel shapes and dense units. A finished search with the same settings is not run again."""
    started = time.monotonic()
    require_seed(seed)
    limits = {"budget": seconds(budget), "max_mults": math.inf if max_mults is None else max_mults}
    limits["max_weight_bits"] = weight_room(board_named(board)) if board else math.inf
    from ..search import evolve, front_csv, trials_csv
    from ..train import load_dataset

    dataset = load_dataset(data, progress=progress)
    folder = default_folder(data) if out is None else Path(out)
    settings = {"data": dataset.sha256, "net": net.lower(), "max_mults": max_mults, "board": board, "seed": seed}
    settings |= {"budget": limits["budget"]} if evaluations is None else {"evaluations": evaluations}
    require_writable(folder, _SEARCH_FILES)
    if not _has_search(folder, settings):
        found = evolve(
            dataset, net=net, evaluations=evaluations, seed=seed, started=started, progress=progress, **limits
        )
        record = {
            "settings": settings,
            "evaluations": len(found.trials),
            "seconds": round(time.monotonic() - started, 1),
        }
        record |= {name: summary(model) for name, model in found.references.items()}
        with staged_folder(folder) as staging:
            for name, model in found.references.items():
                (staging / f"{name}.pt").write_bytes(model.to_bytes())
            (staging / "front.csv").write_text(front_csv(found))
            (staging / "trials.csv").write_text(trials_csv(found))
            (staging / _RECORD).write_text(json.dumps(record, indent=1))
    record = json.loads((folder / _RECORD).read_text())
    references = {name: {"model": str(folder / f"{name}.pt"), **record[name]} for name in REFERENCES}
    return references | {"front": str(folder / "front.csv"), **{key: record[key] for key in ("evaluations", "seconds")}}


def default_folder(data: Location) -> Path:
    return Path("runs", Path(data).absolute().stem)


def _has_search(folder: Path, settings: Result) -> bool:
    """Trained models are hours of work, so a different search never replaces them."""
    if not (folder / _RECORD).exists():
        return False
    earlier = json.loads((folder / _RECORD).read_text())["settings"]
    if changed := sorted({key for key in settings | earlier if settings.get(key) != earlier.get(key)}):
        options = ", ".join(f"--{key.replace('_', '-')}" for key in changed)
        raise BadInput(f"{folder} holds a search with a different {options}; choose another --out, or delete it")
    return is_intact(folder, _SEARCH_FILES)


def train(
    data: Location,
    out: Location | None = None,
    *,
    net: str = "lenet",
    epochs: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """Trains a template as it is, and quantises it to C8F4."""
    from ..quant import quantised_model
    from ..train import Recipe, default_epochs, fit, load_dataset, template_named

    require_seed(seed)
    if epochs is not None and not 0 < epochs < math.inf:
        raise BadInput("--epochs must be above 0")
    template, dataset = template_named(net), load_dataset(data, progress=progress)
    path = Path(out or f"{dataset.name}-{net.lower()}.pt")
    require_writable(path.parent, [path.name])
    graph = template.original(dataset.shape, len(dataset.classes))
    recipe = Recipe(epochs or default_epochs(len(dataset.train.labels)))
    trained = fit(graph, dataset, recipe, seed=seed, report=lambda done: progress("Training", done))
    return _save(quantised_model(trained.network, dataset, seed, progress=progress), path)


def quant(
    model: Location | Model,
    data: Location,
    out: Location | None = None,
    *,
    bits: str = "C8F4",
    mac: str | None = None,
    fine_tune: float = 0,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """Makes the integer network again from the float one. `fine_tune` is in epochs."""
    from ..quant import Widths, quantised_model

    require_seed(seed)
    if not 0 <= fine_tune < math.inf:
        raise BadInput("--fine-tune must be 0 or more epochs")
    widths, source = Widths.parse(bits), open_model(model)
    path = output_path(out, model, f"-{widths}{f'-{mac}' if mac else ''}.pt".lower().replace(":", ""))
    require_writable(path.parent, [path.name])
    macs, dataset = parse_macs(mac or "exact", source.network.graph), open_data(data, source, progress)
    return _save(quantised_model(source.float_network, dataset, seed, widths, macs, fine_tune, progress), path)


def summary(model: Model) -> Result:
    cost = costs(model.network.graph)
    sizes = {"mults": cost.mults, **vars(cost), "weight_bits": weight_bits(model.network)}
    return {"validation_accuracy": model.origin.validation_accuracy} | sizes


def _save(model: Model, path: Path) -> Result:
    with staged_file(path) as draft:
        draft.write_bytes(model.to_bytes())
    return {"model": str(path)} | summary(model)
