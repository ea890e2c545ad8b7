"""What the user allows a net to cost."""

import math
from dataclasses import dataclass, field

from ...core.costs import costs
from .objective import Design, Objective


@dataclass(frozen=True)
class Limits:
    max_mults: float = math.inf
    objective: Objective = field(default_factory=Objective)
    max_cost: float = math.inf
    """The search sets this, in the objective's unit, where that is not the multiplication."""

    @property
    def name_a_size(self) -> bool:
        return math.isfinite(self.max_mults) or self.objective.names_a_size

    @property
    def ceiling(self) -> float:
        """The most that a net may cost."""
        return self.max_cost if math.isfinite(self.max_cost) else self.max_mults

    def load(self, design: Design) -> float:
        """The share that a net takes of the tightest limit that is quick to check."""
        of_cost = self.objective.cost(design) / self.max_cost if math.isfinite(self.max_cost) else 0
        return max(costs(design.graph).mults / self.max_mults, of_cost, self.objective.load(design))
