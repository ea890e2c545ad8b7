"""What the commands that make a model share."""

from pathlib import Path

from ..core.costs import costs, weight_bits
from ..core.encoding import Sound
from ..core.errors import BadInput
from ..core.model import Model
from ..core.system.files import require_writable, staged_file
from .results import SavedModel, Summary
from .shared_options import Location


def model_path(out: Location | None, default: Path) -> Path:
    """Only an `out` that the user named may replace a model."""
    if not out and default.exists():
        raise BadInput(f"{default} exists; name it or another file with --out")
    path = Path(out or default)
    require_writable(path.parent, "model", [path.name])
    return path


def save(model: Model, path: Path) -> SavedModel:
    with staged_file(path, "model") as draft:
        draft.write_bytes(model.to_bytes())
    return SavedModel(model=path, summary=summary(model))


def bits_of(model: Model) -> str:
    """The `--bits` that give the model's widths."""
    from ..quant import Widths

    return str(Widths.of_network(model.network))


def summary(model: Model) -> Summary:
    cost = costs(model.network.graph)
    encoding = model.network.encoding
    return Summary(
        task=model.task.outputs[0].kind,
        metric=model.origin.metric,
        validation=model.origin.validation,
        mults=cost.mults,
        costs=cost,
        front_end_mults=encoding.mults if isinstance(encoding, Sound) else None,
        weight_bits=weight_bits(model.network),
        preprocessing=model.origin.preprocessing or None,
    )
