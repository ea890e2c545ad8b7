"""The circuits of an engine, on which the layers take turns. `docs/architecture.md` has its block diagram.

`plan/engine/schedule.py` has the loops that it works through, and `plan/engine/program.py` the records that it reads.
"""

from .engine import build_engine

__all__ = ["build_engine"]
