"""A user's file as inputs for a finished model."""

from pathlib import Path

import numpy as np

from ..core.encoding import Codes, Numbers
from ..core.errors import BadInput
from ..core.model import Model
from .arrays import Wanted, as_pixels, laid_out
from .formats import read_arrays
from .pictures import read_image
from .tables import TABLE_SUFFIXES, ColumnChoice, read_table


def read_samples(path: Path, model: Model, choice: ColumnChoice) -> tuple[Codes, list[int]]:
    """Also gives each one's row in the file, from 1; an image file's is 0."""
    shape, encoding, suffix = model.network.graph.input_shape, model.network.encoding, path.suffix.lower()
    takes_numbers = isinstance(encoding, Numbers)
    if not path.is_file():
        raise BadInput(f"cannot read {path}: it is no file; give an image, CSV or .npy file")
    if suffix in TABLE_SUFFIXES:
        values, _, rows, _ = read_table(path, choice, encoding.columns, shape.size, labelled=False)
        values = values if takes_numbers or (values % 1).any() else values.astype(np.int64)
    elif suffix in (".npy", ".npz"):
        values = read_arrays(path).x_train
        values = values[None] if values.size == shape.size else values
        rows = list(range(1, len(values) + 1))
    elif takes_numbers:
        raise BadInput(f"the model takes numbers, not images such as {path}; give a CSV or .npy file")
    else:
        return read_image(path, shape)[None], [0]
    values = laid_out(values, str(path), Wanted(shape, model.origin.channels_first))
    if values.shape[1:] != shape:
        raise BadInput(f"the model takes inputs of {shape}, which {path} does not hold")
    if (images := encoding.encode(values) if takes_numbers else as_pixels(values)) is None:
        raise BadInput(f"the model takes pixels, and {path} has other values; give 0 to 255, or floats from 0 to 1")
    return images, rows
