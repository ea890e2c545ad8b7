"""The whole network as one module, with AXI4-Stream outside."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...core.graph import INPUT
from ...core.layers import Add, Layer, Lookup, MaxPool
from ...core.network import SCORE_BITS
from ..blocks.branches import Fork, Join
from ..blocks.logic import Block, Counter, beats, delay, fires
from ..blocks.lookup import LookupStage
from ..blocks.pooling import MaxPoolStage
from ..blocks.stage import MacStage
from ..blocks.streams import chain
from ..plan.core_plan import Plan


def core_signature(plan: Plan) -> dict[str, wiring.Member]:
    load = {"load_write": In(1), "load_address": In(16), "load_data": In(16)} if plan.resources.sprams else {}
    return load | {
        "aclk": In(1),
        "aresetn": In(1),
        "s_axis_tdata": In(8 * plan.lanes[INPUT]),
        "s_axis_tvalid": In(1),
        "s_axis_tready": Out(1),
        "m_axis_tdata": Out(SCORE_BITS),
        "m_axis_tvalid": Out(1),
        "m_axis_tready": In(1),
        "m_axis_tlast": Out(1),
    }


class Core(Block):
    """Each layer's output stream also has wires named `probe_LAYER_data`, `_valid` and `_ready`, for benches."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        super().__init__(core_signature(plan))

    def elaborate(self, platform: Any) -> Module:
        m, plan, graph = Module(), self.plan, self.plan.network.graph
        m.domains.sync = domain = ClockDomain(local=True, reset_less=True)
        m.d.comb += domain.clk.eq(self.aclk)
        # A reset could not cross a full chip in one cycle, so it travels from stage to stage while the ports wait.
        ports = Module()
        m.submodules.ports = ResetInserter(~self.aresetn)(ports)
        running, holding = Signal(), Signal(init=1)
        since_reset = Counter(ports, plan.reset_cycles, ~running, "since_reset")
        ports.d.sync += [
            running.eq(running | since_reset.last),
            holding.eq(holding & (since_reset.value != plan.reset_hold)),
        ]
        reset = delay(m, holding)

        result: Any = beats(plan.network.ranges[INPUT], plan.lanes[INPUT]).create(path=("pixels",))
        m.d.comb += [
            result.payload.eq(self.s_axis_tdata),
            result.valid.eq(self.s_axis_tvalid & running),
            self.s_axis_tready.eq(result.ready & running),
        ]
        copies = {INPUT: self._copies(m, INPUT, result, reset)}
        for layer in graph.layers:
            reset = delay(m, reset)
            result = self._stage(m, layer, [copies[name].pop() for name in layer.inputs], reset)
            copies[layer.name] = self._copies(m, layer.name, result, reset)
            if layer.name not in plan.streamed:
                continue
            for role, value in (("data", result.payload.as_value()), ("valid", result.valid), ("ready", result.ready)):
                m.d.comb += Signal(len(value), name=f"probe_{layer.name}_{role}").eq(value)

        m.d.comb += [
            self.m_axis_tdata.eq(result.payload[0]),
            self.m_axis_tvalid.eq(result.valid & running),
            result.ready.eq(self.m_axis_tready),
            self.m_axis_tlast.eq(Counter(ports, graph.score_count, fires(result) & running, "class_index").last),
        ]
        return m

    def _stage(self, m: Module, layer: Layer, sources: list[Any], reset: Value) -> Any:
        plan, source = self.plan, sources[0]
        if layer.name in plan.fused_pools:
            return source
        if isinstance(layer, Add):
            join = Join(plan.folds[layer.name], plan.branches(layer))
            m.submodules[f"join_{layer.name}"] = ResetInserter(reset)(join)
            chain(m, sources[0], {}, join.i0)
            chain(m, sources[1], {}, join.i1)
            source = join.o
        if isinstance(layer, Lookup):
            stage = LookupStage(plan.table(layer))
        elif isinstance(layer, MaxPool) and layer.tiles:
            stage = MaxPoolStage(plan.pooling(layer))
        else:
            stage = MacStage(plan.folds[layer.name], plan.lanes_in(layer))
            if plan.resources.sprams:
                m.d.comb += stage.load.eq(Cat(self.load_write, self.load_address, self.load_data))
        m.submodules[f"layer_{layer.name}"] = ResetInserter(reset)(stage)
        chain(m, source, {}, stage.i)
        return stage.o

    def _copies(self, m: Module, name: str, stream: Any, reset: Value) -> list[Any]:
        """One for each reader."""
        count = len(self.plan.network.graph.readers(name))
        if count < 2:
            return [stream]
        fork = Fork(beats(self.plan.network.ranges[name], self.plan.lanes[name]), count)
        m.submodules[f"fork_{name}"] = ResetInserter(reset)(fork)
        chain(m, stream, {}, fork.i)
        return list(fork.o)
