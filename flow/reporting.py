"""Gathers what a report shows, and writes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.model import Model
from ..core.system.files import may_write, staged_file
from ..core.system.progress import Progress
from ..rtl.plan import Rate
from ..targets.boards import DEFAULT_BOARD, board_named
from .arguments import Result
from .inspection import info

if TYPE_CHECKING:
    from ..data import Dataset
    from ..report import Verdict

_CHECKS = {
    "onnx": "ONNX in onnxruntime",
    "hls": "hls4ml in its C simulation",
    "rtl": "Verilog in Verilator",
    "bitstream": "The board design through its host driver",
}


def report_path(model_file: Path) -> Path:
    """`report.html` beside the model, unless that name is taken by anything but this model's report."""
    usual = model_file.with_name("report.html")
    return usual if may_write(usual, _kind(model_file)) else model_file.with_name(f"{model_file.stem}-report.html")


def write_report(
    model_file: Path,
    model: Model,
    dataset: "Dataset",
    progress: Progress,
    board: str | None = None,
    rate: Rate = None,
    steps: Mapping[str, Result] = {},
    **sections: Any,
) -> Result:
    """`steps` has each check's result, or the `error` that ended it."""
    from ..report import Facts, report_html

    progress("Writing the report")
    (images, labels), chip, path = dataset.test, board_named(board or DEFAULT_BOARD), report_path(model_file)
    scores = model.scores(model.network.encoding.rounded(images))
    verdicts = [_verdict(name, steps.get(name)) for name in _CHECKS]
    built = steps.get("bitstream") if "clock_mhz" in steps.get("bitstream", {}) else None
    facts = Facts(
        model_file.stem,
        model,
        scores,
        labels,
        dataset.labelled,
        info(model, board=chip.name, rate=rate),
        chip,
        verdicts,
        dataset.tests_on_all,
        built,
        **sections,
    )
    with staged_file(path, _kind(model_file)) as draft:
        draft.write_text(report_html(facts), "utf-8", "replace")
    return {"report": str(path)}


def _kind(model_file: Path) -> str:
    return f"report of {model_file.name}"


def _verdict(step: str, result: Result | None) -> "Verdict":
    from ..report import Verdict

    if result is None:
        return Verdict(_CHECKS[step], "not run", f"evo-export {step} runs it.")
    if "error" in result:
        return Verdict(_CHECKS[step], "failed", result["error"])
    detail = f"{result['mismatches']} mismatches on {result['images'] + result.get('further_vectors', 0):,} inputs."
    if result.get("fmax_mhz"):
        detail += f" The clock is {result['clock_mhz']:g} MHz, and the routed design meets {result['fmax_mhz']:.1f}."
    return Verdict(_CHECKS[step], "passed", detail)
