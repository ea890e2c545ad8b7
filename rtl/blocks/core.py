"""A plan's circuit, inside the module of whichever bus wraps it."""

from typing import Any

from amaranth.hdl import Module, Signal, Value

from ..plan import EnginePlan, PipelinePlan, Plan
from .engine import build_engine
from .logic import Counter
from .pipeline import build_pipeline


def stretch_reset(m: Module, plan: Plan) -> tuple[Signal, Signal]:
    """From `m`'s own reset, which may last a single cycle, makes the core's reset and the signal that it is over.

    A reset could not cross a full chip in one cycle, so it travels from stage to stage while the ports wait.
    """
    resetting = Signal(init=1)
    running = Signal()
    since_reset = Counter(m, plan.reset_cycles, ~running, "since_reset")
    m.d.sync += resetting.eq(resetting & (since_reset.value != plan.reset_hold))
    m.d.sync += running.eq(running | since_reset.last)
    return resetting, running


def build_core(m: Module, plan: Plan, pixels: Any, reset: Value, load: Value | None, streamed: Any) -> Any:
    """Returns the stream of scores. `load` and `streamed` are None where the plan has no such words."""
    if isinstance(plan, EnginePlan):
        return build_engine(m, plan, pixels, reset, load, streamed)
    assert isinstance(plan, PipelinePlan)
    return build_pipeline(m, plan, pixels, reset, load)
