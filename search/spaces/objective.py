"""What a search trades quality against. This one counts multiplications, and `chip.py` has those of a board."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from ...core.costs import costs
from ...core.encoding import Encoding
from ...core.graph import Graph
from ...core.layers import Weighted
from ...core.mac import MITCHELL, Mac
from ...core.network import Network
from ...quant.widths import C8F4, LayerWidths, Widths
from ..front import MULTIPLICATIONS, Axis
from ..genome import Precision


@dataclass(frozen=True)
class Design:
    """An untrained net."""

    graph: Graph
    precisions: Mapping[str, Precision] = field(default_factory=dict)
    """This is empty unless the objective picks the widths. A layer without an entry is as in C8F4."""

    def precision(self, layer: Weighted) -> Precision:
        return self.precisions.get(layer.name) or Precision(C8F4.of(layer))

    @property
    def widths(self) -> Widths:
        layers = ((layer.name, self.precision(layer)) for layer in self.graph.weighted())
        return Widths.of_layers(self.graph, [LayerWidths(name, each.weights, each.operands) for name, each in layers])

    @property
    def macs(self) -> dict[str, Mac]:
        return {name: MITCHELL for name, precision in self.precisions.items() if precision.is_mitchell}


@dataclass(frozen=True)
class Objective:
    """A subclass for another target overrides what differs. It is pickled for the workers."""

    axis: ClassVar[Axis] = MULTIPLICATIONS
    picks_widths: ClassVar[bool] = False
    """Whether each layer's precision evolves."""

    @property
    def names_a_size(self) -> bool:
        """Whether the user wants the best net within the limits, and not a wide front below them."""
        return False

    def reading(self, encoding: Encoding) -> Objective:
        """The objective for nets with this input. A front end for sound or a stream takes room too."""
        return self

    def cost(self, design: Design) -> float:
        """What the search minimises. It is asked about every child, so it must be quick."""
        return costs(design.graph).mults

    def load(self, design: Design) -> float:
        """The share that a net takes of the tightest limit that is as quick to check."""
        return 0

    def admits(self, design: Design) -> bool:
        """Whether the net is within the other limits. This may be slow, since only nets to train are asked about."""
        return True

    def admits_trained(self, network: Network) -> bool:
        return True

    def figure(self, network: Network) -> float:
        """Where an admitted finalist lies on the axis."""
        return self.cost(Design(network.graph))

    def refusal(self) -> str:
        """Follows "no such network fits" where even the smallest is not admitted, and ends with the way out."""
        return "the limits"
