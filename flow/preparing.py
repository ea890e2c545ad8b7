"""Makes the user's own model ready for a board, once."""

import json
from pathlib import Path

from ..core.system.files import require_same_settings, require_writable, staged_folder
from ..rtl.plan import fits
from ..targets.boards import Board
from .arguments import Result, deadline_of, read_record, require_points
from .inputs import Inputs
from .pruning import prune_and_report

_MODEL, _RECORD = "quantised.pt", "quantised.json"
_MAX_LOSS = 2.0


def prepare(
    given: Inputs,
    folder: Path,
    board: Board,
    bits: str | None,
    max_loss: float | None,
    budget: str | float | None,
    seed: int,
) -> tuple[Path, Result]:
    """Quantises it unless it is ours already, and prunes it if it does not fit. Gives its file, and what was done."""
    deadline = deadline_of(budget)
    from ..quant import Quantisation
    from ..search.pruning import Goal

    require_points(max_loss)
    widths, floats = given.widths(bits), given.floats
    settings = {"model": given.fingerprint, "data": given.dataset.sha256}
    settings |= {"bits": str(widths), "board": board.name, "max_loss": max_loss, "budget": budget, "seed": seed}
    settings |= {"mac": given.mac}
    record = read_record(folder / _RECORD)
    if (folder / _MODEL).exists() and record:
        require_same_settings(folder, "a run", record.get("settings", {}), settings)
        return folder / _MODEL, record.get("done", {})
    require_writable(folder, "quantised", [_MODEL, _RECORD])
    how, done = Quantisation(widths, macs=given.macs(), deadline=deadline), {}
    if not fits(floats.graph, widths.of, board):
        goal = Goal(_MAX_LOSS if max_loss is None else max_loss, board=board)
        model, done["prune"] = prune_and_report(given, "default", None, goal, how, seed)
    elif given.is_imported or bits or how.fine_tunes:
        model = given.quantised(floats, how, seed)
    else:
        model = given.model
    with staged_folder(folder, "quantised") as staging:
        (staging / _MODEL).write_bytes(model.to_bytes())
        (staging / _RECORD).write_text(json.dumps({"settings": settings, "done": done}, indent=1))
    return folder / _MODEL, done
