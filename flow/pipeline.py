"""The whole run: a search, or the user's own model, and then every export and check."""

import json
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Unpack

from ..core.checks import Mismatch
from ..core.errors import BadInput, CheckFailed, DoesNotFit, EvoExportError, ToolFailed
from ..core.mac import Mac, mac_entries
from ..core.stored import network_hash
from ..core.system.files import fingerprint, require_writable, staged_file
from ..core.system.progress import Progress, silent
from ..targets.boards import DEFAULT_BOARD, board_named
from .arguments import Location, Result, parse_rate, read_record, require_seed
from .deployment import bitstream, require_board_tools
from .exports import hls, onnx
from .hardware import rtl
from .inputs import AnyModel, Data, Inputs, Reading, read_data, without_preprocessing
from .inspection import evaluate
from .models import summary
from .preparing import prepare
from .reporting import write_report
from .searching import RECORD as SEARCH_RECORD
from .searching import is_finished, search

_RECORD = "run.json"


def run(
    data: Data,
    out: Location | None = None,
    *,
    model: AnyModel | None = None,
    board: str = DEFAULT_BOARD,
    net: str | None = None,
    budget: str | float | None = None,
    evaluations: int | None = None,
    max_mults: int | None = None,
    bits: str | None = None,
    max_loss: float | None = None,
    rate: str | float | None = None,
    mac: str | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """From a dataset, or from `model`, to a checked bitstream. Run again, it keeps each step that has finished."""
    started, chip, wanted = time.monotonic(), board_named(board), parse_rate(rate)
    for _, multiplier in mac_entries(mac) if mac else ():
        Mac.parse(multiplier)
    require_seed(seed)
    require_board_tools(chip)
    if model is None:
        if bits or max_loss is not None:
            raise BadInput("--bits and --max-loss are for a --model of your own; leave them out of a search")
        dataset = read_data(data, progress, **without_preprocessing(reading))
        folder = Path(out or Path("runs", dataset.name))
        require_writable(folder, "run", [_RECORD])
        limits = {"budget": budget, "evaluations": evaluations, "max_mults": max_mults}
        # Of a finished search only Ref2 has to fit, which the steps below find out.
        limits |= {} if is_finished(folder) else {"board": chip.name, "rate": wanted}
        found = search(dataset, folder, net=net, scheduler=scheduler, seed=seed, progress=progress, **limits)
        path, made = Path(found["ref2"]["model"]), {"search": found}
    else:
        if net or scheduler or evaluations is not None or max_mults is not None:
            raise BadInput(
                "--net, --evaluations, --max-mults and --scheduler are for a search; leave them out with --model"
            )
        given = Inputs(model, data, progress, mac, **reading)
        folder = Path(out or Path("runs", given.name))
        require_writable(folder, "run", [_RECORD])
        path, made = prepare(given, folder, chip, bits, max_loss, budget, seed)
        dataset = given.dataset

    finished = Inputs(path, None, progress, mac).model
    steps = _Steps(folder, {"network": network_hash(finished.network), "rate": wanted, "board": chip.name})
    hardware = {"board": chip.name, "rate": wanted, "seed": seed, "progress": progress}
    checked = {"data": dataset, "progress": progress}

    @cache
    def exports() -> Result:
        steps.do("onnx", f"{path.stem}.onnx", lambda path: onnx(finished, path, **checked))
        # The rate is the board's; an hls4ml project is for another chip, and keeps its own default.
        steps.do("hls", "hls", lambda path: hls(finished, path, **checked))
        steps.do("rtl", "rtl", lambda path: rtl(finished, path, data=dataset, **hardware))
        return evaluate(finished, **checked)

    def report() -> Result:
        history = read_record(folder / SEARCH_RECORD).get("history") if model is None else None
        outcomes = steps.saved | steps.failed
        return write_report(
            path, finished, dataset, progress, chip.name, wanted, outcomes, search=history, pruning=made.get("prune")
        )

    try:
        steps.do("bitstream", "bitstream", lambda path: bitstream(finished, path, meanwhile=exports, **hardware))
        accuracy = exports()
    except (CheckFailed, DoesNotFit, ToolFailed):
        report()
        raise
    result = {"model": str(path)} | summary(finished) | accuracy | report()
    return result | made | steps.results | {"seconds": round(time.monotonic() - started, 1)}


class _Steps:
    """Keeps each finished step's result, for as long as its inputs and its files stay the same."""

    def __init__(self, folder: Path, inputs: Result) -> None:
        self.folder, self.inputs = folder, inputs
        record = read_record(folder / _RECORD)
        self.saved: Result = record["steps"] if record.get("inputs") == inputs else {}
        self.files: dict[str, str] = record.get("files", {})
        self.failed: Result = {}

    @property
    def results(self) -> Result:
        """Paths are saved from the folder down, so that it can move and names no user's home."""
        return {name: self._map_paths(result, lambda path: self.folder / path) for name, result in self.saved.items()}

    def do(self, name: str, output: str, step: Callable[[Path], Result]) -> None:
        """`name` is also the kind of the files that the step writes."""
        path = self.folder / output
        holder = self.folder if path.suffix else path
        if name in self.saved and self.files.get(name) == fingerprint(holder, name):
            return
        try:
            result = step(path)
        except EvoExportError as error:
            # Only a mismatch's message is sure to name no path. A step that ran inside this one was the first to fail.
            cause = str(error) if isinstance(error, Mismatch) else "It did not finish; the terminal has the cause."
            cause = "It equals the golden model, but misses --rate." if "clock_mhz" in error.details else cause
            self.failed = self.failed or {name: {"error": cause}}
            raise
        result.pop("hls_model", None)
        self.saved[name] = self._map_paths(result, lambda path: path.relative_to(self.folder))
        self.files[name] = fingerprint(holder, name)
        with staged_file(self.folder / _RECORD, "run") as draft:
            draft.write_text(json.dumps({"inputs": self.inputs, "files": self.files, "steps": self.saved}, indent=1))

    @staticmethod
    def _map_paths(result: Result, change: Callable[[Path], Path]) -> Result:
        paths = [key for key in ("onnx", "project", "verilog", "bitstream") if result.get(key)]
        return result | {key: str(change(Path(result[key]))) for key in paths}
