"""Decides every size in a core, and predicts its cycles and resources. No circuit is built here."""

from .core_plan import Plan
from .planner import DEFAULT_RATE, Rate, fits, plan, require_rate, weight_room

__all__ = ["DEFAULT_RATE", "Plan", "Rate", "fits", "plan", "require_rate", "weight_room"]
