"""The core in Amaranth: `plan/` decides its sizes, `blocks/` builds it, and `buses/` gives it outer ports."""

from .verilog import DEFAULT_NAME, core_verilog

__all__ = ["DEFAULT_NAME", "core_verilog"]
