"""The commands that make a model."""

import json
import math
import time
from pathlib import Path

from ..core.boards import board_named
from ..core.costs import costs, weight_bits
from ..core.errors import BadInput
from ..core.files import require_writable, staged_file, staged_folder
from ..core.mac import parse_macs
from ..core.model import Model
from ..core.progress import Progress, silent
from .arguments import Location, Result, open_data, open_model, output_path, read_record, require_seed, seconds

REFERENCES = ("ref1", "ref2", "ref3")
_RECORD = "search.json"
_MODEL_FILES = tuple(f"{name}.pt" for name in REFERENCES)
_SEARCH_FILES = (*_MODEL_FILES, "front.csv", "trials.csv", _RECORD)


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
    chip = board_named(board) if board else None
    from ..search import evolve, front_csv, trials_csv
    from ..train import load_dataset

    dataset = load_dataset(data, progress=progress)
    folder = default_folder(data) if out is None else Path(out)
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
    references = {name: {"model": str(path)} | summary(open_model(path)) for name, path in paths.items()}
    return references | {
        "front": str(folder / "front.csv"),
        **{key: record.get(key) for key in ("evaluations", "seconds")},
    }


def default_folder(data: Location) -> Path:
    return Path("runs", Path(data).absolute().stem)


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


def _model_path(out: Location | None, default: Path) -> Path:
    """Only an `out` that the user named may replace a model."""
    if not out and default.exists():
        raise BadInput(f"{default} exists; name it or another file with --out")
    path = Path(out or default)
    require_writable(path.parent, "model", [path.name])
    return path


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
    path = _model_path(out, Path(f"{dataset.name}-{net.lower()}.pt"))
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
    macs = parse_macs(mac or "exact", source.network.graph)
    ending = f"-{widths}{f'-{mac}' if mac else ''}{'-tuned' if fine_tune else ''}.pt".lower().replace(":", "")
    path, dataset = _model_path(out, output_path(None, model, ending)), open_data(data, source, progress)
    return _save(quantised_model(source.float_network, dataset, seed, widths, macs, fine_tune, progress), path)


def summary(model: Model) -> Result:
    cost = costs(model.network.graph)
    sizes = {"mults": cost.mults, **vars(cost), "weight_bits": weight_bits(model.network)}
    return {"validation_accuracy": model.origin.validation_accuracy} | sizes


def _save(model: Model, path: Path) -> Result:
    with staged_file(path, "model") as draft:
        draft.write_bytes(model.to_bytes())
    return {"model": str(path)} | summary(model)
