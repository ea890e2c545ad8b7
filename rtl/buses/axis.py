"""The core with AXI4-Stream on both sides."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, ResetInserter, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...core.network import SCORE_BITS
from ...targets.cells import SPRAM_WIDTH
from ..blocks.core import build_core, stretch_reset
from ..blocks.logic import Component, Counter, beats, fires
from ..blocks.weights import LOAD
from ..front import build_front
from ..plan.core_plan import Plan
from ..plan.front import InputPort

LOAD_ADDRESS_BITS = LOAD["block"].width + LOAD["row"].width


def axis_ports(plan: Plan) -> dict[str, wiring.Member]:
    port = InputPort.of(plan)
    load = {"load_write": In(1), "load_address": In(LOAD_ADDRESS_BITS), "load_data": In(SPRAM_WIDTH)}
    weights = {"weights_tdata": In(SPRAM_WIDTH), "weights_tvalid": In(1), "weights_tready": Out(1)}
    for_weights = (load if plan.load_words else {}) | (weights if plan.streamed_words else {})
    return for_weights | {
        "aclk": In(1),
        "aresetn": In(1),
        "s_axis_tdata": In(8 * port.value_bytes * port.lanes),
        "s_axis_tvalid": In(1),
        "s_axis_tready": Out(1),
        "m_axis_tdata": Out(SCORE_BITS),
        "m_axis_tvalid": Out(1),
        "m_axis_tready": In(1),
        "m_axis_tlast": Out(1),
    }


class AxisCore(Component):
    """The whole network as one module.

    Ports:
        aclk: The clock.
        aresetn: A synchronous reset, active low. One cycle is enough; both streams then wait `plan.reset_cycles`.
        s_axis_*: The input, in beats of `plan.lanes[INPUT]` values. Each has one byte or two, with its code lowest.
            A streaming core takes one raw value in each beat.
        m_axis_*: The signed scores, one in each beat. `tlast` marks an image's last.
        load_*: Only with weights in SPRAM. Each cycle with `load_write` high stores a word of `plan.load_image()`.
        weights_*: Only with `plan.streamed_words`. The rest of that image, from its start after a reset, without end.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        super().__init__(axis_ports(plan))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        plan = self.plan
        m.domains.sync = domain = ClockDomain(local=True, reset_less=True)
        m.d.comb += domain.clk.eq(self.aclk)
        # Only what is in `ports` sees `aresetn` itself.
        ports = Module()
        m.submodules.ports = ResetInserter(~self.aresetn)(ports)
        resetting, running = stretch_reset(ports, plan)

        port = InputPort.of(plan)
        pixels: Any = beats(port.values, port.lanes).create(path=("pixels",))
        value_bits = 8 * port.value_bytes
        m.d.comb += [value.eq(self.s_axis_tdata.word_select(lane, value_bits)) for lane, value in enumerate(pixels.p)]
        m.d.comb += pixels.valid.eq(self.s_axis_tvalid & running)
        m.d.comb += self.s_axis_tready.eq(pixels.ready & running)
        pixels = build_front(m, plan, pixels, resetting)

        load = Cat(self.load_write, self.load_address, self.load_data) if plan.load_words else None
        weights = self._weights(m, running) if plan.streamed_words else None
        scores = build_core(m, plan, pixels, resetting, load, weights)
        score_index = Counter(ports, plan.network.graph.score_count, fires(scores) & running, "score_index")
        m.d.comb += [
            self.m_axis_tdata.eq(scores.payload[0]),
            self.m_axis_tvalid.eq(scores.valid & running),
            self.m_axis_tlast.eq(score_index.last),
            scores.ready.eq(self.m_axis_tready),
        ]
        return m

    def _weights(self, m: Module, running: Value) -> Any:
        weights: Any = stream.Signature(SPRAM_WIDTH).create(path=("weights",))
        m.d.comb += [weights.payload.eq(self.weights_tdata), weights.valid.eq(self.weights_tvalid)]
        m.d.comb += self.weights_tready.eq(weights.ready & running)
        return weights
