"""The hash by which a model knows the data that it was made with."""

import hashlib
import json

import numpy as np

from ..core.encoding import NARROW_BITS, Encoding, Numbers
from .labels import Posed
from .parts import Samples
from .source import Source
from .splits import Split


def data_hash(source: Source, problem: Posed, parts: list[Samples], split: Split) -> str:
    """Covers the values as the files hold them, what they are called, and how they were read and split."""
    columns = source.columns
    facts = {
        "classes": problem.classes,
        "columns": columns and [columns.names[place].casefold() for place in (*columns.features, *columns.labels)],
        "categories": columns and [categories.values for categories in columns.categories],
    }
    digest = hashlib.sha256(json.dumps(facts).encode())
    for array in (*(array for part in parts for array in part), *split):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def first_data_hash(encoding: Encoding, known: Samples, test: Samples) -> str:
    """The hash that models of formats 1 and 2 hold."""
    digest = hashlib.sha256(str(known.inputs.shape).encode())
    narrow = encoding.with_bits(NARROW_BITS) if isinstance(encoding, Numbers) else encoding
    for part in (known, test):
        digest.update(np.ascontiguousarray(narrow.rounded(part.inputs)).data)
        digest.update(np.ascontiguousarray(part.targets).data)
    return digest.hexdigest()
