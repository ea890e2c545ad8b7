"""C for microcontrollers: `plan` decides, `write_library` writes, and `check_library` holds it to the golden model."""

from .check import Measured, check_library
from .fitting import fitted_library
from .planner import Plan, plan
from .project import Library, write_library

__all__ = ["Library", "Measured", "Plan", "check_library", "fitted_library", "plan", "write_library"]
