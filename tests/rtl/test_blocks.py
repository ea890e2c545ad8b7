from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from amaranth.hdl import Fragment, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.sim import Simulator
from evo_export.core import AveragePool, Dense, Graph, Mac, Shape, golden
from evo_export.core.mac import MITCHELL
from evo_export.core.network import Interval
from evo_export.core.vectors import synthetic_codes
from evo_export.rtl.blocks.logic import delay, lookup, shape_of
from evo_export.rtl.blocks.mac_stage import MacStage
from evo_export.rtl.blocks.multipliers import Operands, circuit_of
from evo_export.rtl.blocks.pooling import StreamingPool
from evo_export.rtl.blocks.streams import WidthConverter
from evo_export.rtl.blocks.streams import chain as chain_streams
from evo_export.rtl.blocks.sums import add_up
from evo_export.rtl.plan.array_sizes import leanest_arrays
from evo_export.rtl.plan.folding import Fold
from evo_export.rtl.plan.memories import Memories
from evo_export.rtl.plan.multipliers import DspMultiplier, Logarithmic, Mitchell, Radix4
from evo_export.rtl.plan.stages import ArrayStage, PoolStage, WidthConversion
from evo_export.rtl.plan.workload import Workload, array_layers
from evo_export.targets.cells import Products
from evo_export.targets.ecp5 import ECP5, Mult18x18
from evo_export.targets.xc7 import XC7
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from networks import chain, random_network, seeds, sparse_graph, wild_network, with_mac
from streams import run_block
from typed_models import taking_numbers

BYTES, SIGNED_BYTES = Interval(0, 255), Interval(-128, 127)
small = st.integers(1, 7)


def all_products(multiplier):
    m, weights = Module(), np.arange(multiplier.weights.low, multiplier.weights.high + 1)
    activations = np.arange(multiplier.activations.low, multiplier.activations.high + 1)
    a, w = Signal(shape_of(multiplier.activations)), Signal(shape_of(multiplier.stored_range))
    circuit = circuit_of(multiplier)
    (terms,) = circuit.terms(m, [circuit.encode_activation(m, a)], circuit.encode_weights(m, [w]))
    total, found = add_up(m, terms), []
    m.d.sync += Signal().eq(0)

    async def bench(ctx):
        for activation in [*activations.tolist(), 0]:
            ctx.set(a, activation)
            for weight in multiplier.stored(weights).tolist():
                ctx.set(w, weight)
                found.append(ctx.get(total.value))
                await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    table = np.array(found[total.latency :][: len(activations) * len(weights)]).reshape(-1, len(weights))
    return activations[:, None], weights, table + multiplier.shortfall(weights)


slow = pytest.mark.slow


@pytest.mark.parametrize("activations", [BYTES, SIGNED_BYTES])
@pytest.mark.parametrize("bits", [2, 3, 4, pytest.param(8, marks=slow)])
@pytest.mark.parametrize("stages", [0, 1, 2, pytest.param(3, marks=slow)])
def test_a_multiplier_in_logic_is_right_for_all_pairs(activations, bits, stages):
    operands, mac = (activations, Interval.of_width(bits, signed=True)), Mac(stages)
    a, w, products = all_products(Logarithmic(*operands, mac) if stages else Radix4(*operands))
    assert (products == a * w - mac.residue(a) * mac.residue(w)).all()


@pytest.mark.parametrize("activations", [BYTES, SIGNED_BYTES, Interval(0, 15)])
@pytest.mark.parametrize("bits", [1, 4, pytest.param(8, marks=slow)])
def test_mitchells_multiplier_is_right_for_all_pairs(activations, bits):
    a, w, products = all_products(Mitchell(activations, Interval.of_weights(bits)))
    assert (products == MITCHELL.product(a, w)).all()


class PlainMult18x18(Mult18x18):
    """The ECP5's packing around a product that Amaranth's own simulator can run."""

    def multiply(self, m, activations, code):
        assert len(code) <= 18
        return Products([delay(m, activations[0] * code, 2)], latency=2)


@settings(max_examples=25)
@given(st.integers(2, 6), st.integers(3, 8), st.booleans(), st.integers(1, 11), seeds)
def test_a_row_of_dsps_keeps_packed_pairs_apart_even_at_the_extremes(weight_bits, input_bits, signed, count, seed):
    operands = Interval.of_width(input_bits, signed), Interval.of_weights(weight_bits)
    multiplier = DspMultiplier(*operands, PlainMult18x18())
    assume(multiplier.packs_pairs)
    m, circuit, rng = Module(), circuit_of(multiplier), np.random.default_rng(seed)
    ranges = operands[0], operands[1], operands[1]
    signals = [[Signal(shape_of(each)) for each in ranges] for _ in range(count)]
    row = [Operands([a, a], circuit.encode_weights(m, weights)) for a, *weights in signals]
    sums = circuit.dot_products(m, row)
    cases = [np.tile(ends, (count, 1)) for ends in product(*ranges)]
    cases += [np.stack([rng.integers(low, high + 1, count) for low, high in ranges], axis=1) for _ in range(4)]

    async def bench(ctx):
        for case in cases:
            for signal, value in zip(sum(signals, []), case.ravel().tolist(), strict=True):  # noqa: RUF017
                ctx.set(signal, value)
            await ctx.tick().repeat(sums[0].latency)
            assert [ctx.get(term.value) for term in sums] == (case[:, 0] @ case[:, 1:]).tolist()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def test_a_table_may_have_entries_of_any_width():
    assert len(lookup([0, 1 << 70], Signal())) == 71


@settings(max_examples=30)
@given(st.integers(1, 13), small, small, seeds)
def test_a_width_converter_keeps_every_channel(channels, lanes_in, lanes_out, seed):
    if lanes_in == lanes_out or min(lanes_in, lanes_out) >= channels:
        lanes_in, lanes_out, channels = 1, lanes_out + 1, channels + 1  # otherwise it is only wires
    maps = np.random.default_rng(seed).integers(-128, 128, (9, channels))
    found, _ = run_block(
        WidthConverter(SIGNED_BYTES, WidthConversion(channels, lanes_in, lanes_out)), maps, maps, seed=seed
    )
    assert (found == maps).all()


@pytest.mark.parametrize("sizes", [(8, 3, 2), (7, 2, 3), (13, 4, 3), (25, 3, 4), (16, 5, 3), (12, 2, 3)], ids=str)
def test_a_width_converter_gets_a_buffer_where_a_short_last_group_would_slow_it(sizes):
    plain = WidthConversion(*sizes)
    fewest = max(plain.beats_in, plain.beats_out)
    maps = np.random.default_rng(0).integers(-128, 128, (9, plain.channels))
    for conversion, cycles_per_pixel in (plain, plain.unbuffered_cycles), (plain.within(fewest), fewest):
        found, cycles = run_block(WidthConverter(SIGNED_BYTES, conversion), maps, maps, stalls=0)
        starts = cycles[:: plain.beats_out]
        assert (found == maps).all() and starts[7] - starts[3] == 4 * cycles_per_pixel
    assert not plain.within(plain.unbuffered_cycles).buffered


@settings(max_examples=20)
@given(small, small, small, st.integers(1, 3), st.sampled_from([(2, 2), (3, 2), (1, 2), (2, 1)]), seeds)
def test_pooling_takes_each_windows_maximum(rows, columns, channels, lanes, size, seed):
    shape = Shape(rows + 2, columns + 1, channels)
    maps = np.random.default_rng(seed).integers(-128, 128, (3, *shape))
    windows = np.lib.stride_tricks.sliding_window_view(maps, size, axis=(1, 2))[:, :: size[0], :: size[1]]
    pool = StreamingPool(PoolStage(shape, size, SIGNED_BYTES, lanes, Memories(ECP5, 60)))
    assert (run_block(pool, maps, windows.max(axis=(4, 5)), seed=seed)[0] == windows.max(axis=(4, 5))).all()


def test_streams_of_unequal_width_are_not_joined():
    m = Module()
    with pytest.raises(wiring.ConnectionError, match="width"):
        chain_streams(m, stream.Signature(9).create(), {}, stream.Signature(8).flip().create())
    Fragment.get(m, None)  # Amaranth warns of a module that is never used.


def run_stage(network, fold, lanes_in, **options):
    values = golden.trace(network, synthetic_codes(network, 3))
    expected = values[(fold.work.pool or fold.work).name]
    found, cycles = run_block(
        MacStage(ArrayStage(fold, lanes_in)), values[fold.work.layer.inputs[0]], expected, **options
    )
    assert (found == expected).all()
    return cycles


@settings(max_examples=24)
@given(seeds, st.data())
def test_any_fold_gives_the_golden_values_under_stalls(seed, data):
    """On a chip whose DSP is a plain product, which Amaranth's own simulator can run."""
    network = taking_numbers(wild_network(seed), data.draw(st.sampled_from([8, 8, 9, 16])))
    layers = [layer for layer in array_layers(network.graph) if layer.arity == 1]
    work = Workload(network, data.draw(st.sampled_from(layers[:-1] or layers)), fuses_pools=True)
    pixels = data.draw(st.sampled_from([n for n in (1, 2, 3, 4) if work.result.width % n == 0]))
    outputs, inputs = data.draw(st.integers(1, min(6, work.result.channels))), data.draw(st.integers(1, work.depth))
    lanes = data.draw(st.sampled_from([1, outputs, 2 * outputs]))
    family = replace(XC7, has_lut_ram=data.draw(st.booleans()))
    memories = Memories(family, data.draw(st.sampled_from([0, 10**9])))
    fold = Fold(work, memories, pixels, outputs, inputs, lanes)
    run_stage(
        network,
        replace(fold, dsps_per_pixel_lane=data.draw(st.integers(0, len(fold.dsp_groups)))),
        data.draw(st.integers(1, 3)),
        seed=seed,
    )


@settings(max_examples=10)
@given(seeds, st.sampled_from([Mac(), MITCHELL]), st.sampled_from([1, 3, 12]))
def test_dilation_and_groups_take_cycles_only_for_their_real_taps(seed, mac, speed_up):
    network = with_mac(random_network(sparse_graph(seed), seed), mac)
    work = Workload(network, network.graph.layers[0])
    sizes = leanest_arrays(work, max(work.mults // speed_up, work.arrivals * work.source.channels, work.result.size))
    run_stage(network, Fold(work, Memories(XC7, 60), *sizes[0]), 2, seed=seed)
    assert Fold(work, Memories(XC7, 60), 1, 1, 1, 1).cycles == work.mults


@pytest.mark.parametrize(("channels", "pe", "rows"), [(1, 1, 5), (5, 2, 4), (9, 1, 5)])
def test_a_global_average_is_a_running_sum(channels, pe, rows):
    layers = AveragePool("average", ("input",), (rows, 3)), Dense("scores", ("average",), 2, relu=False)
    network = random_network(Graph(Shape(5, 3, channels), layers))
    fold = Fold(Workload(network, layers[0]), Memories(XC7, 60), 1, pe, 1, 1)
    assert fold.ring[:2] == (1, 1)
    run_stage(network, fold, 3)


def test_an_average_of_the_first_rows_alone_gives_one_pixel():
    """A running sum would give a second one, for the rows that the stride skips."""
    layers = AveragePool("average", ("input",), (2, 3), stride=(4, 3)), Dense("scores", ("average",), 2, relu=False)
    network = random_network(Graph(Shape(5, 3, 2), layers))
    run_stage(network, Fold(Workload(network, layers[0]), Memories(XC7, 60), 1, 1, 1, 1), 3)


@pytest.mark.parametrize(("bits", "dsps"), [(4, 0), (4, 6), (8, 0)])
def test_offset_multipliers_and_their_shared_sum_give_the_golden_values(bits, dsps):
    network = random_network(chain((2, 2, 9), [(1, 1)] * 3 + [(1, 3)] * 4, 2), bits=bits)
    fold = Fold(
        Workload(network, network.graph.layers[0]), Memories(XC7, 60), 2, 6, 5, output_lanes=1, dsps_per_pixel_lane=dsps
    )
    assert len(fold.offset_pes) == (0 if dsps else 6)
    run_stage(network, fold, 2)


@pytest.mark.parametrize(("pixels", "outputs", "lanes"), [(1, 1, 1), (2, 2, 4), (2, 3, 1)])
def test_a_fused_pool_gives_the_golden_values_in_the_predicted_cycles(pixels, outputs, lanes):
    network = random_network(chain((5, 7, 2), [(3, 1), (1, 1), (1, 3), (3, 3)], (2, 3), 2))
    fold = Fold(Workload(network, network.graph.layers[0], True), Memories(XC7, 60), pixels, outputs, 1, lanes)
    run_stage(network, fold, 1)
    cycles = run_stage(network, fold, 2, stalls=0)
    assert cycles[-1] - cycles[-1 - len(cycles) // 3] == fold.cycles


def test_a_stage_spends_a_cycle_only_on_taps_that_exist():
    network = random_network(chain((4, 4, 2), [(5, 1), (1, 1), (1, 3), (3, 3)], 2))
    fold = Fold(
        Workload(network, network.graph.layers[0]), Memories(XC7, 60), pixel_lanes=2, pe=1, simd=2, output_lanes=1
    )
    *_, second, third = run_stage(network, fold, 2, stalls=0)[63::64]
    assert third - second == fold.cycles == 16 * (5 + 1 + 3 + 9) // 2
