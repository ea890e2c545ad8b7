"""The command that makes a model's integers."""

from typing import Unpack

from ..core.errors import BadInput
from ..core.mac import parse_macs
from ..core.model import load_model
from ..core.system.progress import Progress, silent
from .arguments import Location, Result, deadline_of, require_choice, require_epochs, require_points, require_seed
from .inputs import AnyModel, Data, Inputs, Reading
from .models import model_path, save
from .reporting import write_report

_METHODS = ("default", "thesis", "linear")


def quant(
    model: AnyModel,
    data: Data,
    out: Location | None = None,
    *,
    bits: str | None = None,
    max_loss: float | None = None,
    method: str = "default",
    mac: str | None = None,
    fine_tune: float = 0,
    budget: str | float | None = None,
    generations: int | None = None,
    population: int | None = None,
    warm_start: Location | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Makes the integer network from the float one: at `bits`, by default C8F4, or as small as `max_loss` allows.

    `fine_tune` is in epochs. What `budget` leaves is spent on fine-tuning, or with the thesis's method on generations.
    """
    deadline = deadline_of(budget)
    from ..quant import LINEAR, Method, Quantisation, Strategy, Widths, smallest_model

    require_seed(seed)
    method, widths = require_choice(method, _METHODS, "--method"), Widths.parse(bits or "C8F4")
    require_points(max_loss)
    require_epochs(fine_tune)
    if max_loss is not None and (bits or method != "default"):
        raise BadInput("--max-loss chooses the widths with the default method; leave out --bits and --method")
    settings = {
        key: value for key, value in (("generations", generations), ("population", population)) if value is not None
    }
    if method != "thesis" and (settings or warm_start):
        raise BadInput("--generations, --population and --warm-start belong to --method thesis")
    if min(settings.values(), default=1) < 1:
        raise BadInput("--generations and --population must be at least 1")
    bins = load_model(warm_start).bins if warm_start else None
    if warm_start and not bins:
        raise BadInput(f"{warm_start} has no evolved bins to start from; give a model from --method thesis")

    inputs = Inputs(model, data, progress, **reading)
    parts = [
        "smallest" if max_loss is not None else str(widths).split(",")[0],
        method != "default" and method,
        mac,
        (fine_tune or budget) and "tuned",
    ]
    path = model_path(
        out, inputs.output(None, "".join(f"-{part}" for part in parts if part).lower().replace(":", "") + ".pt")
    )
    widths.require_layers(inputs.floats.graph)
    macs = parse_macs(mac or "exact", inputs.floats.graph)
    if method == "thesis":
        how = Quantisation(widths, Strategy(deadline=deadline, warm_start=bins, **settings), macs, fine_tune)
    else:
        how = Quantisation(widths, LINEAR if method == "linear" else Method(), macs, fine_tune, deadline)
    if max_loss is None:
        made = inputs.quantised(inputs.floats, how, seed)
    else:
        made, widths = smallest_model(inputs.floats, inputs.dataset, seed, max_loss, how, progress)
        made = inputs.described(made)
    result = {"bits": str(widths), "evolved_bins": sorted(made.bins), "fine_tuned": made.origin.fine_tuned}
    return save(made, path) | result | write_report(path, made, inputs.dataset, progress)
