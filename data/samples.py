"""A user's file as inputs for a finished model."""

from pathlib import Path

from ..core.encoding import Codes, Pixels
from ..core.errors import BadInput
from ..core.model import Model
from ..core.tasks import Anomaly
from .arrays import Wanted, laid_out
from .choice import DataChoice
from .numpy_files import read_arrays
from .pictures import read_images
from .scaling import scaled_inputs
from .tables import TABLE_SUFFIXES
from .units import require_units


def read_samples(path: Path, model: Model, choice: DataChoice) -> tuple[Codes, list[int]]:
    """Also gives each one's row in the file, from 1; an image file's is 0."""
    wanted = Wanted.by(model)
    shape = model.network.graph.input_shape
    encoding = model.network.encoding
    suffix = path.suffix.lower()
    has_fixed_units = False
    if not path.is_file():
        raise BadInput(f"cannot read {path}: it is no file; give an image, CSV or .npy file")
    if suffix in TABLE_SUFFIXES:
        from .tables.reader import read_rows

        values, numbers = read_rows(path, choice.columns, choice.for_model(wanted).task, wanted)
        rows = numbers.tolist()
    elif suffix in (".npy", ".npz"):
        values = read_arrays(path).x_train
        values = values[None] if values.size == shape.size else values
        rows = list(range(1, len(values) + 1))
    elif shape.pixels == 1 and not isinstance(encoding, Pixels):
        raise BadInput(f"the model takes numbers, not images such as {path}; give a CSV or .npy file")
    else:
        values, has_fixed_units = read_images([path], wanted)
        rows = [0]
    values = laid_out(values, str(path), wanted)
    if values.shape[1:] != shape:
        raise BadInput(f"the model takes inputs of {shape}, which {path} does not hold")
    scaled = scaled_inputs(str(path), values, encoding)
    # Values far from the usual ones are the very thing that an anomaly detector is for.
    if not (choice.any_units or has_fixed_units or isinstance(model.task.outputs[0], Anomaly)):
        require_units(str(path), scaled if isinstance(encoding, Pixels) else values, encoding)
    return encoding.rounded(scaled), rows
