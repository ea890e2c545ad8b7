"""The command that searches."""

import json
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ..core.errors import BadInput, DoesNotFit
from ..core.model import load_model
from ..core.system.files import require_same_settings, require_writable, staged_folder
from ..core.system.progress import Progress, silent
from ..targets.boards import board_named
from .arguments import Location, Result, parse_rate, read_record, require_choice, require_seed, seconds
from .inputs import AnyModel, Data, Inputs, Reading, read_data, without_preprocessing
from .models import summary
from .reporting import report_path, write_report

if TYPE_CHECKING:
    from ..data import Dataset
    from ..search import Published

REFERENCES = ("ref1", "ref2", "ref3")
RECORD = "search.json"
_JOURNAL = "search.journal"
_MODEL_FILES = tuple(f"{name}.pt" for name in REFERENCES)
_SEARCH_FILES = (*_MODEL_FILES, "front.csv", "trials.csv", RECORD)


def search(
    data: Data,
    out: Location | None = None,
    *,
    net: str | None = None,
    model: AnyModel | None = None,
    method: str = "default",
    budget: str | float | None = None,
    evaluations: int | None = None,
    max_mults: int | None = None,
    board: str | None = None,
    rate: str | float | None = None,
    objectives: int | None = None,
    population: int | None = None,
    generations: int | None = None,
    epochs: float | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Finds small networks. A stopped search carries on, and a finished one with the same settings is not run again."""
    started, wanted = time.monotonic(), parse_rate(rate)
    require_seed(seed)
    allowed, chip = None if budget is None else seconds(budget), board_named(board) if board else None
    if wanted and not chip:
        raise BadInput("--rate needs a --board to run on; name one")
    if model is not None and (net or method.lower() != "default"):
        raise BadInput("--model is searched as it is, by the default method; leave out --net and --method")
    from ..search import evolve, front_csv, history, trials_csv
    from ..search.evolution import search_seconds
    from ..search.journal import open_journal
    from ..search.spaces import Limits

    published = _published(method, objectives=objectives, population=population, generations=generations, epochs=epochs)
    allowed = search_seconds(allowed, evaluations, bool(published))
    given = None if model is None else Inputs(model, data, progress, **reading)
    dataset = given.dataset if given else read_data(data, progress, **without_preprocessing(reading))
    folder = Path("runs", given.name if given else dataset.name) if out is None else Path(out)
    settings = {"data": dataset.sha256, "net": net and net.lower(), "model": given and given.fingerprint, "seed": seed}
    settings |= {"max_mults": max_mults, "evaluations": evaluations, "budget": allowed if allowed < math.inf else None}
    settings |= {"method": method.lower()} | (vars(published) if published else {})
    hardware = {"board": chip and chip.name, "rate": wanted}
    if is_new := not _has_search(folder, settings, dataset):
        require_writable(folder, "search", _SEARCH_FILES)
        with open_journal(folder / _JOURNAL, settings | hardware) as journal:
            found = evolve(
                dataset,
                net=net,
                start=given and given.floats,
                method=published,
                budget=settings["budget"],
                evaluations=evaluations,
                max_mults=math.inf if max_mults is None else max_mults,
                board=chip,
                rate=wanted,
                scheduler=scheduler,
                journal=journal,
                seed=seed,
                started=started,
                progress=progress,
            )
            record = {"settings": settings | hardware, "evaluations": len(journal.of("trial"))}
            record |= {
                "seconds": round(max(each.seconds for each in journal.evaluations), 1),
                "history": history(found),
            }
            with staged_folder(folder, "search") as staging:
                for name, made in found.references.items():
                    (staging / f"{name}.pt").write_bytes((given.described(made) if given else made).to_bytes())
                (staging / "front.csv").write_text(front_csv(found))
                (staging / "trials.csv").write_text(trials_csv(found))
                (staging / RECORD).write_text(json.dumps(record, indent=1))
    record, result = read_record(folder / RECORD), {}
    models = {name: load_model(folder / f"{name}.pt") for name in REFERENCES}
    is_checked = all(record.get("settings", {}).get(key) == value for key, value in hardware.items())
    for name, made in models.items():
        if not is_checked and not Limits(board=chip, rate=wanted).admit_trained(made.network):
            raise DoesNotFit(
                f"{folder} holds a search whose {name} does not fit this --board and --rate; choose another --out"
            )
        result[name] = {"model": str(folder / f"{name}.pt")} | summary(made)
    report = report_path(chosen := folder / "ref2.pt")
    if is_new or not report.exists():
        write_report(
            chosen, models["ref2"], dataset, progress, chip and chip.name, wanted, search=record.get("history")
        )
    return (
        result
        | {"report": str(report), "front": str(folder / "front.csv")}
        | {key: record.get(key) for key in ("evaluations", "seconds")}
    )


def is_finished(folder: Path) -> bool:
    return not _missing(folder)


def _missing(folder: Path) -> list[str]:
    return [name for name in (*_MODEL_FILES, RECORD) if not (folder / name).exists()]


def _published(method: str, **options: float | None) -> "Published | None":
    from ..search import Published

    named = {key: value for key, value in options.items() if value is not None}
    if require_choice(method, ("default", "published"), "--method") == "published":
        return replace(Published(), **named)
    if named:
        raise BadInput(f"--{min(named)} belongs to --method published")
    return None


def _has_search(folder: Path, settings: Result, dataset: "Dataset") -> bool:
    """Trained models are hours of work, so no search ever replaces one. It serves any board that its results fit."""
    from ..train import default_net

    missing = _missing(folder)
    if set(_MODEL_FILES) <= set(missing) or (missing and (folder / _JOURNAL).exists()):
        return False
    if missing:
        raise BadInput(f"{folder} has models but lacks {missing[0]}; put it back, or choose another --out")
    earlier = read_record(folder / RECORD).get("settings", {})
    if "method" not in earlier:
        # Releases before 0.3 had one method, and noted the default template as if the user had named it.
        earlier["method"] = "default"
        if earlier.get("net") == default_net(dataset.shape) and not settings["net"]:
            earlier["net"] = None
    require_same_settings(folder, "a search", earlier, settings | {key: earlier.get(key) for key in ("board", "rate")})
    return True
