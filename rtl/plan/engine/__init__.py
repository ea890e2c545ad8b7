"""Plans a core whose layers take turns on one MAC array. `blocks/engine/` has its circuits.

Read it in this order: `routines` (the layers as an engine runs them), `array` (its multipliers), `maps` (where the
values lie), `walks` (the order in which a kernel reads them), `schedule` (the passes and their cycles), `program` (all
that as words in memory), `engine_plan` and `choice`.
"""

from .choice import EngineChoice
from .engine_plan import EnginePlan

__all__ = ["EngineChoice", "EnginePlan"]
