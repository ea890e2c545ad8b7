"""Joins a plan's stages into one pipeline, inside the module of whichever bus wraps it."""

from typing import Any, assert_never

from amaranth.hdl import Module, ResetInserter, Signal, Value
from amaranth.lib import wiring

from ...core.graph import INPUT
from ..plan import Plan
from ..plan.stages import ArrayStage, FusedPool, PoolStage, TableStage
from .branches import Fork, Join
from .logic import Counter, beats, delay
from .mac_stage import MacStage
from .pooling import StreamingPool
from .table import TableLookup


def stretch_reset(m: Module, plan: Plan) -> tuple[Signal, Signal]:
    """From `m`'s own reset, which may last a single cycle, makes the pipeline's reset and the signal that it is over.

    A reset could not cross a full chip in one cycle, so it travels from stage to stage while the ports wait.
    """
    resetting = Signal(init=1)
    running = Signal()
    since_reset = Counter(m, plan.reset_cycles, ~running, "since_reset")
    m.d.sync += resetting.eq(resetting & (since_reset.value != plan.reset_hold))
    m.d.sync += running.eq(running | since_reset.last)
    return resetting, running


def build_pipeline(m: Module, plan: Plan, pixels: Any, reset: Value, load: Value | None) -> Any:
    """Returns the stream of scores for a stream of pixels.

    `reset` comes from `stretch_reset`, and `load` is a `LOAD` port if the plan has weights in SPRAM. Each layer's
    output also gets wires named `probe_LAYER_data`, `_valid` and `_ready` in `m`, for benches.
    """
    reset = delay(m, reset)
    output = pixels
    unread = {INPUT: _one_for_each_reader(m, plan, INPUT, pixels, reset)}
    for layer in plan.network.graph.layers:
        reset = delay(m, reset)
        sources = [unread[name].pop() for name in layer.inputs]
        output = _build_stage(m, plan, layer.name, sources, reset, load)
        unread[layer.name] = _one_for_each_reader(m, plan, layer.name, output, reset)
        if layer.name in plan.streamed:
            for role, value in (("data", output.payload.as_value()), ("valid", output.valid), ("ready", output.ready)):
                m.d.comb += Signal(len(value), name=f"probe_{layer.name}_{role}").eq(value)
    return output


def _build_stage(m: Module, plan: Plan, name: str, sources: list[Any], reset: Value, load: Value | None) -> Any:
    source = sources[0]
    match stage := plan.stages[name]:
        case FusedPool():
            return source
        case TableStage():
            component = TableLookup(stage)
        case PoolStage():
            component = StreamingPool(stage)
        case ArrayStage():
            component = MacStage(stage)
            if load is not None:
                m.d.comb += component.load.eq(load)
            if stage.branches:
                join = Join(stage)
                m.submodules[f"join_{name}"] = ResetInserter(reset)(join)
                wiring.connect(m, sources[0], join.i0)
                wiring.connect(m, sources[1], join.i1)
                source = join.o
        case _:
            assert_never(stage)
    m.submodules[f"layer_{name}"] = ResetInserter(reset)(component)
    wiring.connect(m, source, component.i)
    return component.o


def _one_for_each_reader(m: Module, plan: Plan, name: str, stream: Any, reset: Value) -> list[Any]:
    readers = len(plan.network.graph.readers(name))
    if readers < 2:
        return [stream]
    fork = Fork(beats(plan.network.ranges[name], plan.lanes[name]), readers)
    m.submodules[f"fork_{name}"] = ResetInserter(reset)(fork)
    wiring.connect(m, stream, fork.i)
    return list(fork.o)
