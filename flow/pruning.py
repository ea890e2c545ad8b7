"""The command that removes units."""

import time
from typing import TYPE_CHECKING, Unpack

from ..core.errors import BadInput
from ..core.model import Model
from ..core.system.progress import Progress, silent
from ..core.tasks import Classify
from ..targets.boards import board_named
from .arguments import Location, Result, require_choice, require_epochs, require_points, require_seed
from .inputs import AnyModel, Data, Inputs, Reading
from .models import model_path, save
from .reporting import write_report

if TYPE_CHECKING:
    from ..quant import Quantisation
    from ..search.pruning import Goal

_MAX_LOSS = 0.5


def prune(
    model: AnyModel,
    data: Data,
    out: Location | None = None,
    *,
    method: str = "default",
    layers: str | None = None,
    max_loss: float | None = None,
    keep: str | int | None = None,
    board: str | None = None,
    bits: str | None = None,
    fine_tune: float = 0,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Leaves the fewest units within `max_loss` points, or `keep` of them, or the most that fit `board`."""
    from ..quant import Quantisation
    from ..search.pruning import METHODS, Goal

    require_seed(seed)
    require_points(max_loss)
    method = require_choice(method, METHODS, "--method")
    require_epochs(fine_tune)
    if keep is not None and (board or max_loss is not None):
        raise BadInput("--keep settles the size by itself; leave out --max-loss and --board")
    limit = max_loss if max_loss is not None else _MAX_LOSS if (keep, board, method) == (None, None, "default") else 100
    goal = Goal(limit, keep, board_named(board) if board else None)
    given = Inputs(model, data, progress, **reading)
    path = model_path(out, given.output(None, "-pruned.pt"))
    made, report = prune_and_report(
        given, method, layers, goal, Quantisation(given.widths(bits), macs=given.macs(), epochs=fine_tune), seed
    )
    return save(made, path) | report | write_report(path, made, given.dataset, progress, board, pruning=report)


def prune_and_report(
    given: Inputs, method: str, layers: str | None, goal: "Goal", how: "Quantisation", seed: int
) -> tuple[Model, Result]:
    """The test split is only reported: as the float network had it before, and as the integers have it after."""
    from ..search.pruning import pruned_model
    from ..train import float_scores

    floats, dataset, started = given.floats, given.dataset, time.monotonic()
    pruned = pruned_model(floats, dataset, method, layers, goal, how, seed, given.progress)
    took, (images, labels) = time.monotonic() - started, dataset.test
    before, after = sum(pruned.before.values()), sum(pruned.after.values())
    report: Result = {
        "units_before": before,
        "units_after": after,
        "pruning_rate": 1 - after / before,
        "seconds": round(took, 1),
    }
    report["layers"] = [
        {"layer": name, "before": units, "after": pruned.after[name]} for name, units in pruned.before.items()
    ]
    report["front"] = [{"units": units, "validation_accuracy": accuracy} for units, accuracy in pruned.front]
    given.progress("Evaluating")
    in_float = float_scores(floats, images)
    as_integers = pruned.model.scores(pruned.model.network.encoding.rounded(images))
    for when, scores in (("before", in_float), ("after", as_integers)):
        report |= {f"{key}_{when}": value for key, value in dataset.figures(scores, labels).items()}
        if isinstance(dataset.task, Classify):
            report[f"confusion_{when}"] = dataset.task.confusion(scores, labels).tolist()
    return given.described(pruned.model), report | given.test_note
