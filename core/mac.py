"""The multiplier that a layer uses: exact, Mitchell's, or the iterative logarithmic multiplier (ILM)."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import BadInput
from .graph import Graph

MAX_STAGES = 7
LOG_FRACTION_BITS = 3
LARGEST_LOG = 63
"""A logarithm has 6 bits, so the magnitudes from 248 on do not round up to 256."""
OPERANDS = np.r_[0:256, -128:0]
"""All that an approximate multiplier takes. A table in this order is indexed by the operand itself."""
_LOG_UNIT = 1 << LOG_FRACTION_BITS
_ODD_MANTISSAS = range(1, 2 * _LOG_UNIT, 2)  # each fraction of a logarithm belongs to just one of these


class Term(NamedTuple):
    """One part of every product: `activations[a] * weights[w]`. Both are tables over `OPERANDS`."""

    activations: NDArray[np.int64]
    weights: NDArray[np.int64]


@dataclass(frozen=True)
class Mac:
    """`product` says what a multiplier gives, and `terms` turns a sum of such products into ordinary convolutions."""

    stages: int = 0
    """The number of ILM stages, which is 0 for the other multipliers."""
    is_mitchell: bool = False

    def __post_init__(self) -> None:
        if self.stages and self.is_mitchell:
            raise BadInput("Mitchell's multiplier has no stages")

    @classmethod
    def parse(cls, text: str) -> Mac:
        match = re.fullmatch(rf"exact|(mitchell)|ilm:([1-{MAX_STAGES}])", text.strip().lower())
        if not match:
            raise BadInput(f"no multiplier {text!r}; choose exact, mitchell, or ilm:1 to ilm:{MAX_STAGES}")
        return cls(int(match[2] or 0), is_mitchell=bool(match[1]))

    def __str__(self) -> str:
        if self.is_mitchell:
            return "mitchell"
        return f"ilm:{self.stages}" if self.stages else "exact"

    @property
    def is_exact(self) -> bool:
        return not (self.stages or self.is_mitchell)

    def product(self, activations: ArrayLike, weights: ArrayLike) -> NDArray[np.int64]:
        """The operands are broadcast against each other. The magnitude never falls as either of theirs rises."""
        a = np.asarray(activations, np.int64)
        w = np.asarray(weights, np.int64)
        if self.is_mitchell:
            return np.sign(a) * np.sign(w) * mitchell_antilog(mitchell_log(a) + mitchell_log(w))
        return a * w - self.residue(a) * self.residue(w)

    def terms(self, weights: NDArray[np.integer] = OPERANDS) -> list[Term]:
        """The terms that add up to `product`, without those that are 0 for all of these weights. One always stays."""
        if self.is_mitchell:
            # A weight rounds to an odd mantissa times a power of two, and the power only shifts the product.
            rounded = self.product(1, OPERANDS)
            power = np.maximum(rounded & -rounded, 1)
            terms = [
                Term(self.product(OPERANDS, odd), np.where(abs(rounded) == odd * power, rounded // odd, 0))
                for odd in _ODD_MANTISSAS
            ]
        else:
            residues = self.residue(OPERANDS)
            terms = [Term(OPERANDS, OPERANDS), Term(residues, -residues)]
        return [term for term in terms if term.weights[weights].any()] or terms[:1]

    def residue(self, values: NDArray[np.integer]) -> NDArray[np.int64]:
        """What the ILM's stages leave unmultiplied: each value with its leading ones cleared, sign kept."""
        magnitude = abs(values.astype(np.int64)) * bool(self.stages)
        for _ in range(self.stages):
            magnitude -= (1 << np.frexp(magnitude)[1].astype(np.int64)) >> 1
        return magnitude * np.sign(values)


EXACT = Mac()
MITCHELL = Mac(is_mitchell=True)


def mitchell_log(values: ArrayLike) -> NDArray[np.int64]:
    """The logarithm of each magnitude in eighths: its leading one's place, and the bits behind it rounded half up.

    Zero has no logarithm, and gives 0 as 1 does.
    """
    magnitude = np.maximum(abs(np.asarray(values, np.int64)), 1)
    place = np.frexp(magnitude)[1].astype(np.int64) - 1
    mantissa = ((2 * _LOG_UNIT * magnitude >> place) + 1) >> 1
    return np.minimum(_LOG_UNIT * place + mantissa - _LOG_UNIT, LARGEST_LOG)


def mitchell_antilog(logarithms: NDArray[np.int64]) -> NDArray[np.int64]:
    """For a sum of two logarithms of whole numbers, the last shift drops no set bit."""
    place, fraction = np.divmod(logarithms, _LOG_UNIT)
    return (_LOG_UNIT + fraction) << place >> LOG_FRACTION_BITS


def mac_entries(text: str) -> list[tuple[str, str]]:
    """Each entry's layer, which is empty for all of them, and its multiplier."""
    entries = (entry.rpartition("=") for entry in text.split(","))
    return [(name.strip(), mac.strip()) for name, _, mac in entries]


def parse_macs(text: str, graph: Graph) -> dict[str, Mac]:
    """`ilm:2` names every layer; `conv1=exact,conv2=ilm:1` names some. Later entries win."""
    names = [layer.name for layer in graph.weighted()]
    macs: dict[str, Mac] = {}
    for name, mac in mac_entries(text):
        if name and name not in names:
            raise BadInput(f"--mac names the layer {name!r}; the layers that multiply are {', '.join(names)}")
        macs |= dict.fromkeys([name] if name else names, Mac.parse(mac))
    return macs
