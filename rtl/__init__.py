"""Hardware blocks in Amaranth, and the planner that sizes them."""

from .planner import plan
from .sizes import Plan
from .verilog import DEFAULT_NAME, core_verilog

__all__ = ["DEFAULT_NAME", "Plan", "core_verilog", "plan"]
