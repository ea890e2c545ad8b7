"""The requantiser's numbers. `blocks/requantiser.py` has its circuit."""

import numpy as np

from ...core.network import Integers
from .multipliers import Radix4
from .records import Field

_SHIFTS_PER_STAGE = 4


class Rescale:
    """For each channel, the numbers of `(sum * multiplier + constant) >> shift`.

    The constant holds the rounding, the multiplier's own shortfall, and `bias`, which is all that the sum lacks.
    `added` is added to the result.
    """

    def __init__(
        self,
        multiplier: Radix4,
        bias: Integers,
        multipliers: Integers,
        shifts: Integers,
        added: Integers | int = 0,
        in_stages: bool = False,
    ) -> None:
        self.multiplier = multiplier
        half = 1 << shifts - 1
        constant = bias * multipliers + half + multiplier.shortfall(multipliers) + (added << shifts)
        self.fields = {
            "multiplier_code": Field(multipliers + multiplier.offset, multiplier.code_range),
            "constant": Field.of(constant),
        }
        self.shift_stages: list[list[int]] = []
        """For each stage of the shifter, the distances that occur. A channel stores its place in each list."""
        for stage, distances in enumerate(_split(shifts) if in_stages else [shifts]):
            occurring, places = np.unique(distances, return_inverse=True)
            self.shift_stages.append(occurring.tolist())
            self.fields[f"shift{stage}"] = Field.of(places)


def _split(shifts: Integers) -> list[Integers]:
    """Many different shifts take fewer LUTs as a coarse one and a fine one."""
    fine = (shifts - shifts.min()) % _SHIFTS_PER_STAGE
    return [shifts - fine, fine]
