"""The commands that make a model."""

import json
import math
import time
from pathlib import Path
from typing import Unpack

from ..core.boards import board_named
from ..core.costs import costs, weight_bits
from ..core.errors import BadInput
from ..core.files import require_writable, staged_file, staged_folder
from ..core.model import Model, load_model
from ..core.progress import Progress, silent
from .arguments import Location, Result, read_record, require_seed, seconds
from .inputs import Data, TableOptions, read_data

REFERENCES = ("ref1", "ref2", "ref3")
_RECORD = "search.json"
_MODEL_FILES = tuple(f"{name}.pt" for name in REFERENCES)
_SEARCH_FILES = (*_MODEL_FILES, "front.csv", "trials.csv", _RECORD)


def search(
    data: Data,
    out: Location | None = None,
    *,
    net: str | None = None,
    budget: str | float = "30m",
    evaluations: int | None = None,
    max_mults: int | None = None,
    board: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **table: Unpack[TableOptions],
) -> Result:
    """Searches kernel shapes and dense units. A finished search with the same settings is not run again."""
    started = time.monotonic()
    require_seed(seed)
    limits = {"budget": seconds(budget), "max_mults": math.inf if max_mults is None else max_mults}
    chip = board_named(board) if board else None
    from ..search import evolve, front_csv, trials_csv
    from ..train import default_net

    dataset = read_data(data, progress, **table)
    net, folder = net or default_net(dataset.shape), Path("runs", dataset.name) if out is None else Path(out)
    settings = {"data": dataset.sha256, "net": net.lower(), "max_mults": max_mults, "seed": seed}
    settings |= {"budget": limits["budget"]} if evaluations is None else {"evaluations": evaluations}
    settings |= {"board": chip and chip.name}
    if not _has_search(folder, settings):
        require_writable(folder, "search", _SEARCH_FILES)
        found = evolve(
            dataset,
            net=net,
            evaluations=evaluations,
            board=chip,
            seed=seed,
            started=started,
            progress=progress,
            **limits,
        )
        record = {
            "settings": settings,
            "evaluations": len(found.trials),
            "seconds": round(time.monotonic() - started, 1),
        }
        with staged_folder(folder, "search") as staging:
            for name, model in found.references.items():
                (staging / f"{name}.pt").write_bytes(model.to_bytes())
            (staging / "front.csv").write_text(front_csv(found))
            (staging / "trials.csv").write_text(trials_csv(found))
            (staging / _RECORD).write_text(json.dumps(record, indent=1))
    record, paths = read_record(folder / _RECORD), {name: folder / f"{name}.pt" for name in REFERENCES}
    references = {name: {"model": str(path)} | summary(load_model(path)) for name, path in paths.items()}
    return references | {
        "front": str(folder / "front.csv"),
        **{key: record.get(key) for key in ("evaluations", "seconds")},
    }


def _has_search(folder: Path, settings: Result) -> bool:
    """Trained models are hours of work, so no search ever replaces one."""
    missing = [name for name in (*_MODEL_FILES, _RECORD) if not (folder / name).exists()]
    if set(_MODEL_FILES) <= set(missing):
        return False
    if missing:
        raise BadInput(f"{folder} has models but lacks {missing[0]}; put it back, or choose another --out")
    earlier = read_record(folder / _RECORD).get("settings", {})
    # A search for no board serves any board that its result turns out to fit.
    earlier["board"] = earlier.get("board") or settings["board"]
    if changed := sorted({key for key in settings | earlier if settings.get(key) != earlier.get(key)}):
        options = ", ".join(f"--{key.replace('_', '-')}" for key in changed)
        raise BadInput(f"{folder} holds a search with a different {options}; choose another --out, or delete it")
    return True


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
    graph = template.original(dataset.shape, len(dataset.classes))
    recipe = Recipe(epochs or default_epochs(len(dataset.train.labels)))
    trained = fit(graph, dataset, recipe, seed=seed, report=lambda done: progress("Training", done))
    return save(quantised_model(trained.network, dataset, seed, progress=progress), path)


def summary(model: Model) -> Result:
    cost = costs(model.network.graph)
    sizes = {"mults": cost.mults, **vars(cost), "weight_bits": weight_bits(model.network)}
    measure = "validation_accuracy" if model.origin.labelled else "validation_agreement"
    return {measure: model.origin.validation_accuracy} | sizes | preprocessing(model)


def preprocessing(model: Model) -> Result:
    return {"preprocessing": model.origin.preprocessing} if model.origin.preprocessing else {}


def save(model: Model, path: Path) -> Result:
    with staged_file(path, "model") as draft:
        draft.write_bytes(model.to_bytes())
    return {"model": str(path)} | summary(model)
