"""The whole run: a search, then every export and check of Ref2."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from ..core.boards import DEFAULT_BOARD, board_named
from ..core.files import fingerprint, require_writable, staged_file
from ..core.mac import Mac, mac_entries
from ..core.model import network_hash
from ..core.progress import Progress, silent
from .arguments import Location, Result, open_model, parse_rate, read_record
from .deployment import bitstream, require_board_tools
from .exports import hls, onnx
from .hardware import rtl
from .inspection import evaluate
from .models import default_folder, search, summary

_RECORD = "run.json"


def run(
    data: Location,
    out: Location | None = None,
    *,
    board: str = DEFAULT_BOARD,
    net: str = "lenet",
    budget: str | float = "30m",
    evaluations: int | None = None,
    max_mults: int | None = None,
    rate: str | float | None = None,
    mac: str | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Result:
    """From a dataset to a checked bitstream. Run again, it keeps each step that has finished."""
    started, chip, wanted = time.monotonic(), board_named(board), parse_rate(rate)
    folder = default_folder(data) if out is None else Path(out)
    for _, multiplier in mac_entries(mac) if mac else ():
        Mac.parse(multiplier)
    require_board_tools(chip)
    require_writable(folder, "run", [_RECORD])
    limits = {"budget": budget, "evaluations": evaluations, "max_mults": max_mults}
    found = search(data, folder, net=net, board=chip.name, seed=seed, progress=progress, **limits)

    model = open_model(found["ref2"]["model"], mac)
    steps = _Steps(folder, {"network": network_hash(model.network), "rate": wanted})
    hardware = {"board": chip.name, "rate": wanted, "seed": seed, "progress": progress}
    checked = {"data": data, "progress": progress}

    def exports() -> None:
        steps.do("onnx", "ref2.onnx", lambda path: onnx(model, path, **checked))
        # The rate is the board's; an hls4ml project is for another chip, and keeps its own default.
        steps.do("hls", "hls", lambda path: hls(model, path, **checked))
        steps.do("rtl", "rtl", lambda path: rtl(model, path, data=data, **hardware))

    steps.do("bitstream", "bitstream", lambda path: bitstream(model, path, meanwhile=exports, **hardware))
    exports()
    result = {"model": found["ref2"]["model"]} | summary(model) | evaluate(model, **checked)
    return result | {"search": found} | steps.results | {"seconds": round(time.monotonic() - started, 1)}


class _Steps:
    """Keeps each finished step's result, for as long as its inputs and its files stay the same."""

    def __init__(self, folder: Path, inputs: Result) -> None:
        self.folder, self.inputs = folder, inputs
        record = read_record(folder / _RECORD)
        self.saved: Result = record["steps"] if record.get("inputs") == inputs else {}
        self.files: dict[str, str] = record.get("files", {})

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
        result = step(path)
        result.pop("hls_model", None)
        self.saved[name] = self._map_paths(result, lambda path: path.relative_to(self.folder))
        self.files[name] = fingerprint(holder, name)
        with staged_file(self.folder / _RECORD, "run") as draft:
            draft.write_text(json.dumps({"inputs": self.inputs, "files": self.files, "steps": self.saved}, indent=1))

    @staticmethod
    def _map_paths(result: Result, change: Callable[[Path], Path]) -> Result:
        paths = [key for key in ("onnx", "project", "verilog", "bitstream") if result.get(key)]
        return result | {key: str(change(Path(result[key]))) for key in paths}
