"""The multiplier that a layer uses: exact, or the iterative logarithmic multiplier (ILM)."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput
from .graph import Graph

MAX_STAGES = 7


@dataclass(frozen=True)
class Mac:
    """The product of `a` and `w` is `a * w - residue(a) * residue(w)`."""

    stages: int = 0
    """The number of ILM stages, where 0 is the exact multiplier."""

    @classmethod
    def parse(cls, text: str) -> Mac:
        match = re.fullmatch(rf"exact|ilm:([1-{MAX_STAGES}])", text.strip().lower())
        if not match:
            raise BadInput(f"no multiplier {text!r}; choose exact, or ilm:1 to ilm:{MAX_STAGES}")
        return cls(int(match[1] or 0))

    def __str__(self) -> str:
        return f"ilm:{self.stages}" if self.stages else "exact"

    def residue(self, values: NDArray[np.integer]) -> NDArray[np.int64]:
        """What the stages leave unmultiplied: each value with its leading ones cleared, sign kept."""
        magnitude = abs(values.astype(np.int64)) * bool(self.stages)
        for _ in range(self.stages):
            magnitude -= (1 << np.frexp(magnitude)[1].astype(np.int64)) >> 1
        return magnitude * np.sign(values)

    def residue_table(self) -> NDArray[np.int64]:
        """Indexed by any activation; a negative one counts from the end."""
        return self.residue(np.r_[0:256, -128:0])


EXACT = Mac()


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
