"""The core behind a UART: everything on the chip but the PLL and the pins."""

from typing import Any

from amaranth.hdl import ClockDomain, Instance, Module, ResetInserter, Signal
from amaranth.lib import cdc
from amaranth.lib.wiring import In, Out

from ..rtl.blocks.loaded import SPRAMS
from ..rtl.blocks.logic import Block
from ..rtl.blocks.streams import chain
from ..rtl.buses.axis import core_signature
from ..rtl.plan.core_plan import Plan
from .flash import FlashLoader
from .framing import ReplyWriter, RequestReader
from .links.uart import UartReceiver, UartTransmitter
from .session import Session

_START_UP_CYCLES = 256  # an iCE40's block RAM is not ready for the first few microseconds


class Link(Block):
    """The core is the module `core_name`, from the very Verilog that its own bench has checked."""

    clock: In(1)
    locked: In(1)
    uart_rx: In(1)
    uart_tx: Out(1)
    led_pass: Out(1)
    led_fail: Out(1)
    flash_cs: Out(1)
    flash_clk: Out(1)
    flash_copi: Out(1)
    flash_cipo: In(1)

    def __init__(self, plan: Plan, core_name: str, clock_hz: int) -> None:
        self.plan, self.core_name, self.clock_hz = plan, core_name, clock_hz
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, plan = Module(), self.plan
        self._start_up(m)
        restart, bits_per_cycle = Signal(init=1), plan.board.baud / self.clock_hz
        receiver, transmitter = UartReceiver(bits_per_cycle), UartTransmitter(bits_per_cycle)
        reader, session = RequestReader(plan.network.graph.input_shape.size), Session(plan, self.clock_hz)
        writer = ReplyWriter()
        m.submodules.receiver, m.submodules.transmitter, m.submodules.reader = receiver, transmitter, reader
        m.submodules.session, m.submodules.writer = ResetInserter(restart)(session), ResetInserter(restart)(writer)
        chain(m, session.reply, {}, writer.i)
        chain(m, writer.o, {}, transmitter.i)
        m.d.comb += [
            receiver.line.eq(self.uart_rx),
            self.uart_tx.eq(transmitter.line),
            reader.byte.eq(receiver.byte),
            reader.valid.eq(receiver.valid),
            reader.overflow.eq(session.overflow),
            writer.last.eq(session.reply_last),
            *(
                getattr(session, name).eq(getattr(reader, name))
                for name in ("pixel", "pixel_valid", "image_ok", "hello_tag")
            ),
        ]
        m.d.sync += [self.led_pass.eq(session.passed), self.led_fail.eq(session.tested & ~session.passed)]

        running = Signal()
        ports = {"aclk": self.clock, "aresetn": running, "m_axis_tlast": session.last_score}
        for prefix, stream in (("s_axis", session.to_core), ("m_axis", session.from_core)):
            ports |= {
                f"{prefix}_tdata": stream.payload,
                f"{prefix}_tvalid": stream.valid,
                f"{prefix}_tready": stream.ready,
            }
        holds = reader.hello
        if words := plan.load_words:
            m.submodules.loader = loader = FlashLoader(words // SPRAMS, plan.resources.sprams)
            m.d.comb += [self.flash_cs.eq(loader.selected), self.flash_clk.eq(loader.clock)]
            m.d.comb += [self.flash_copi.eq(loader.copi), loader.cipo.eq(self.flash_cipo)]
            ports |= {"load_write": loader.write, "load_address": loader.address, "load_data": loader.word}
            holds |= ~loader.done
        m.d.sync += [restart.eq(holds), running.eq(~holds)]
        directions = {name: "i" if member.flow == In else "o" for name, member in core_signature(plan).items()}
        m.submodules.core = Instance(self.core_name, *((directions[name], name, port) for name, port in ports.items()))
        return m

    def _start_up(self, m: Module) -> None:
        m.domains.start = start = ClockDomain(local=True)
        m.domains.sync = sync = ClockDomain(local=True)
        m.submodules.lock = cdc.FFSynchronizer(~self.locked, start.rst, o_domain="start", init=1)
        waited, waiting = Signal(range(_START_UP_CYCLES + 1)), Signal(init=1)
        m.d.start += [waited.eq(waited + ~waited[-1]), waiting.eq(~waited[-1])]
        m.d.comb += [start.clk.eq(self.clock), sync.clk.eq(self.clock), sync.rst.eq(waiting)]
