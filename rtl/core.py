"""The whole network as one module, with AXI4-Stream outside."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..core.graph import INPUT, MaxPool
from ..core.network import SCORE_BITS
from .logic import Block, Counter, beats, fires
from .pooling import MaxPoolStage
from .sizes import Plan
from .stage import MacStage
from .streams import chain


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
        m.domains.sync = domain = ClockDomain(local=True)
        m.d.comb += [domain.clk.eq(self.aclk), domain.rst.eq(~self.aresetn)]

        streams: dict[str, Any] = {INPUT: beats(plan.network.ranges[INPUT], plan.lanes[INPUT]).create(path=("pixels",))}
        m.d.comb += [
            streams[INPUT].payload.eq(self.s_axis_tdata),
            streams[INPUT].valid.eq(self.s_axis_tvalid),
            self.s_axis_tready.eq(streams[INPUT].ready),
        ]
        for layer in graph.layers:
            (source,) = layer.inputs
            if isinstance(layer, MaxPool):
                stage = MaxPoolStage(plan.pooling(layer))
            else:
                stage = MacStage(plan.folds[layer.name], plan.lanes[source])
                if plan.resources.sprams:
                    m.d.comb += stage.load.eq(Cat(self.load_write, self.load_address, self.load_data))
            m.submodules[f"layer_{layer.name}"] = stage
            chain(m, streams[source], {}, stage.i)
            streams[layer.name] = stage.o
            for role, value in (
                ("data", stage.o.payload.as_value()),
                ("valid", stage.o.valid),
                ("ready", stage.o.ready),
            ):
                m.d.comb += Signal(len(value), name=f"probe_{layer.name}_{role}").eq(value)

        scores = streams[graph.output]
        m.d.comb += [
            self.m_axis_tdata.eq(scores.payload[0]),
            self.m_axis_tvalid.eq(scores.valid),
            scores.ready.eq(self.m_axis_tready),
            self.m_axis_tlast.eq(Counter(m, graph.classes, fires(scores), "class_index").last),
        ]
        return m
