"""Makes the user's own model ready for a board, once."""

import hashlib
import json
import math
import time
from pathlib import Path

from ..core.boards import Board
from ..core.errors import BadInput
from ..core.files import require_writable, staged_folder
from ..core.model import network_hash
from ..rtl.planner import fits
from .arguments import Result, read_record, require_points, seconds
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
    deadline = math.inf if budget is None else time.monotonic() + seconds(budget)
    from ..quant import Quantisation, Widths
    from ..search.pruning import Goal

    require_points(max_loss)
    widths = Widths.parse(bits or "C8F4") if bits or given.is_imported else Widths.of_network(given.model.network)
    floats = given.floats
    widths.require_layers(floats.graph)
    source = hashlib.sha256(
        b"".join(each.weights.tobytes() + each.bias.tobytes() for each in floats.parameters.values())
    )
    settings = {
        "model": source.hexdigest() if given.is_imported else network_hash(given.model.network),
        "data": given.dataset.sha256,
    }
    settings |= {"bits": str(widths), "board": board.name, "max_loss": max_loss, "budget": budget, "seed": seed}
    settings |= {"mac": given.mac}
    record = read_record(folder / _RECORD)
    if (folder / _MODEL).exists() and record:
        if changed := sorted(key for key in settings if settings[key] != record.get("settings", {}).get(key)):
            options = ", ".join(f"--{key.replace('_', '-')}" for key in changed)
            raise BadInput(f"{folder} holds a run with a different {options}; choose another --out, or delete it")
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
