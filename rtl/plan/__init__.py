"""Decides every size in a core, and predicts its cycles and resources. No circuit is built here.

Read it in this order: `workload` (a layer as an array sees it), `folding` (one array's sizes and schedule),
`core_plan` (all stages together), `fold_search` (the folds for a cycle budget) and `planner` (the budget for a rate).
The glossary in `docs/architecture.md` has the words.
"""

from .core_plan import Plan
from .planner import DEFAULT_RATE, Rate, fits, meets, plan, require_rate, untrained_network, weight_room

__all__ = ["DEFAULT_RATE", "Plan", "Rate", "fits", "meets", "plan", "require_rate", "untrained_network", "weight_room"]
