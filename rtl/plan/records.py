"""Tables of numbers as bits: a record for each row, with a field for each column."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.network import Integers, Interval
from ...targets.cells import Bits
from .memories import to_bits


class Field(NamedTuple):
    values: Integers
    bounds: Interval

    @classmethod
    def of(cls, values: ArrayLike) -> Field:
        """It is as narrow as these values allow."""
        array = np.asarray(values, np.int64)
        return cls(array, Interval(min(int(array.min()), 0), max(int(array.max()), 1)))


def record_bits(fields: Mapping[str, Field]) -> Bits:
    """The first field is lowest."""
    return np.hstack([to_bits(field.values, field.bounds.bits) for field in fields.values()])
