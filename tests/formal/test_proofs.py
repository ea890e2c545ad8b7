"""The stream blocks and the credits keep their contracts in every run, however long."""

from dataclasses import replace

import pytest
from amaranth.hdl import Array, Module, Mux, Signal
from amaranth.lib import wiring
from contracts import credit_contract, queue_contract, stream_contract
from evo_export.core.network import Interval
from evo_export.rtl.blocks.branches import Fork
from evo_export.rtl.blocks.logic import Credits, beats, fires
from evo_export.rtl.blocks.streams import Queue, SkidBuffer, WidthConverter
from evo_export.rtl.plan.memories import Memories
from evo_export.rtl.plan.stages import WidthConversion
from evo_export.targets.cells import RegisteredRam
from evo_export.targets.ecp5 import ECP5

pytestmark = pytest.mark.slow

# These blocks only move values, so narrow ones show all that wide ones would.
VALUES = Interval(0, 1)
WORDS = beats(Interval(0, 3), 1)


class PlainRegisteredRam(RegisteredRam):
    """What a vendor's cell promises, in logic that the prover can read."""

    def read(self, m, depth, address, source, enable):
        words = Array(Signal(len(source.word), reset_less=True) for _ in range(depth))
        latched, registered = (Signal(len(source.word), reset_less=True) for _ in range(2))
        with m.If(source.enable):
            m.d.sync += words[source.address].eq(source.word)
        with m.If(enable):
            m.d.sync += [latched.eq(words[address]), registered.eq(latched)]
        return registered


def queue(depth):
    return Queue(WORDS, depth, Memories(ECP5, 60))


def converter(channels, lanes_in, lanes_out):
    return WidthConverter(VALUES, WidthConversion(channels, lanes_in, lanes_out))


def credits(most, start):
    return lambda m: Credits(m, most=most, start=start, name="credits")


def prove(bench, folder):
    refuted = bench.refuted(folder)
    assert not bench.claims & refuted, f"these claims are false; the runs that show it are in {folder}"
    assert bench.covers <= refuted


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_a_queue(depth, tmp_path):
    prove(queue_contract(queue(depth), depth), tmp_path)


@pytest.mark.parametrize("depth", [2, 3])
def test_a_queue_in_a_block_ram_with_an_output_register(depth, tmp_path):
    memories = Memories(replace(ECP5, registered_ram=PlainRegisteredRam()), luts_per_bram=0, registered=True)
    assert memories.buffer_latency(depth, 2) == 2
    prove(queue_contract(Queue(WORDS, depth, memories), depth), tmp_path)


def test_a_skid_buffer(tmp_path):
    prove(stream_contract(SkidBuffer(WORDS), channels=1, capacity=3), tmp_path)


@pytest.mark.parametrize("count", [2, 3])
def test_a_fork(count, tmp_path):
    prove(stream_contract(Fork(WORDS, count), channels=1, capacity=3), tmp_path)


@pytest.mark.parametrize("sizes", [(3, 2, 2), (2, 3, 2), (3, 1, 2), (5, 3, 1), (4, 2, 3), (7, 3, 2)], ids=str)
def test_a_width_converter(sizes, tmp_path):
    """Wires, wires of two widths, a gather, a scatter, and both. Some pixels end within a beat, or within a group."""
    prove(stream_contract(converter(*sizes), channels=sizes[0], capacity=4 * sizes[0]), tmp_path)


def test_a_width_converter_with_a_buffer(tmp_path):
    block = WidthConverter(VALUES, WidthConversion(7, 3, 2, buffered=True))
    prove(stream_contract(block, channels=7, capacity=28), tmp_path)


@pytest.mark.parametrize(("most", "start"), [(1, 1), (4, 0), (21, 19)])
def test_credits(most, start, tmp_path):
    prove(credit_contract(credits(most, start), most, start), tmp_path)


class Faulty(wiring.Component):
    """A real block with a fault at its ports, which strikes only after some beats have passed."""

    def __init__(self, block, fault):
        self.block, self.fault = block, fault
        super().__init__(block.signature)

    def elaborate(self, platform):
        m, block = Module(), self.block
        m.submodules.block = block
        wiring.connect(m, wiring.flipped(self), block)
        passed = Signal(3)
        m.d.sync += passed.eq(passed + fires(self.o))
        with m.If(passed == 5):
            m.d.comb += self.fault(self, block)
        return m


FAULTS = {
    "no_duplicate": lambda ports, block: block.o.ready.eq(0),
    "no_loss": lambda ports, block: [ports.o.valid.eq(0), block.o.ready.eq(1)],
    "no_overflow": lambda ports, block: ports.i.ready.eq(1),
    "no_deadlock": lambda ports, block: [ports.i.ready.eq(0), block.i.valid.eq(0)],
    "keeps_offer": lambda ports, block: ports.o.valid.eq(block.o.valid & ports.i.valid),
    "in_order": lambda ports, block: ports.o.payload.eq(Mux(block.i.valid, block.i.payload, block.o.payload)),
}


@pytest.mark.parametrize("claim", FAULTS)
def test_a_fault_in_a_stream_breaks_its_claim(claim, tmp_path):
    faulty = Faulty(SkidBuffer(WORDS), FAULTS[claim])
    assert claim in stream_contract(faulty, channels=1, capacity=3).refuted(tmp_path)


def test_a_converter_that_misplaces_the_pixels_ends_breaks_the_order(tmp_path):
    assert "in_order" in stream_contract(converter(4, 1, 2), channels=3, capacity=12).refuted(tmp_path)


@pytest.mark.parametrize(("depth", "claim"), [(3, "no_spare_credit"), (1, "no_deadlock")])
def test_a_queue_of_another_depth_breaks_a_claim(depth, claim, tmp_path):
    assert claim in queue_contract(queue(depth), 2).refuted(tmp_path)


@pytest.mark.parametrize(("start", "claim"), [(3, "no_spare_credit"), (1, "no_deadlock")])
def test_a_credit_too_many_or_too_few_breaks_a_claim(start, claim, tmp_path):
    assert claim in credit_contract(credits(3, start), 3, 2).refuted(tmp_path)


def test_too_strong_an_assumption_leaves_a_cover_unreached(tmp_path):
    block = SkidBuffer(WORDS)
    bench = stream_contract(block, channels=1, capacity=3)
    bench.assume(block.o.ready)
    assert bench.covers and not bench.refuted(tmp_path)
