"""What the user allows a net to cost."""

import math
from dataclasses import dataclass

from ...core.costs import costs, weight_count
from ...core.errors import DoesNotFit
from ...core.graph import Graph
from ...core.network import Network
from ...quant.widths import C8F4
from ...rtl.plan import Rate, fits, plan, weight_room
from ...targets.boards import Board


@dataclass(frozen=True)
class Limits:
    max_mults: float = math.inf
    board: Board | None = None
    rate: Rate = None

    @property
    def name_a_size(self) -> bool:
        """Whether `--max-mults` or a rate says how large a net should be. A board only says how large it can be."""
        return math.isfinite(self.max_mults) or isinstance(self.rate, int | float)

    def load(self, graph: Graph) -> float:
        """The share of the tightest limit that a net takes. This is quick, and of a board it knows only the memory."""
        share = costs(graph).mults / self.max_mults
        if self.board is None:
            return share
        bits = sum(weight_count(graph, layer) * C8F4.of(layer) for layer in graph.weighted())
        return max(share, bits / weight_room(self.board))

    def admit(self, graph: Graph) -> bool:
        """Whether the planner finds room for the net on the board. It is too slow to ask about every child."""
        return self.board is None or fits(graph, C8F4.of, self.board, self.rate)

    def admit_trained(self, network: Network) -> bool:
        """Whether it finds room for a quantised net, whose real weights decide how wide its sums are."""
        try:
            return self.board is None or bool(plan(network, self.board, None if self.rate == "max" else self.rate))
        except DoesNotFit:
            return False
