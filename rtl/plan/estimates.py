"""What a stage will take of the chip, without synthesis. DSPs and block RAM are counted; LUTs are estimated."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import TypeVar

from ...targets.family import Family
from ...targets.resources import Resources
from ..blocks.branches import Branch
from ..blocks.lookup import Table
from ..blocks.multipliers import Logarithmic, Radix4
from ..blocks.pooling import LONGEST_SHIFT_REGISTER, Pooling
from ..blocks.requantiser import Requantiser
from ..blocks.storage import Memories, mux_luts
from ..blocks.streams import Regrouping
from .folding import CELL_OUTPUTS, Fold
from .weight_words import weight_rom

Result = TypeVar("Result")

_ADDER_ENDS = 3  # a carry chain spends cells on getting in and out


def per_fold(function: Callable[..., Result]) -> Callable[..., Result]:
    """The planner asks about the same few thousand folds many times."""
    return lru_cache(maxsize=4096)(function)


@per_fold
def stage_resources(fold: Fold, lanes_in: int) -> Resources:
    """Looks at the ROMs' contents, which makes the block RAM exact."""
    table, memories = Requantiser(fold).table, fold.memories
    weights = _weight_store(fold)
    if weights.brams:
        weights = replace(weights, brams=memories.rom_blocks(weight_rom(fold)))
    roms = weights + replace(memories.rom(*table.shape).cost, brams=memories.rom_blocks(table))
    regrouping = Regrouping(fold.work.source.channels, lanes_in, fold.word_lanes)
    regroup = Resources(_regroup_luts(regrouping, fold.work.inputs.bits, memories.family))
    regroup += Resources((lanes_in * fold.work.inputs.bits + 4) * memories.registered)
    return _scaled(_without_roms(fold) + roms + regroup, memories.family)


@per_fold
def rough_resources(fold: Fold) -> Resources:
    """Quick enough to rank many folds."""
    table = fold.memories.rom(fold.beats_per_pixel, fold.lanes * (fold.work.accumulator.bits + 4))
    return _scaled(_without_roms(fold) + _weight_store(fold) + table.cost, fold.memories.family)


def _scaled(cost: Resources, family: Family) -> Resources:
    return replace(cost, luts=round(cost.luts * family.lut_scale))


def _weight_store(fold: Fold) -> Resources:
    if rom := fold.loaded_rom:
        return Resources(round(rom.width * (rom.words_per_row + mux_luts(rom.words_per_row))) + 20, sprams=rom.blocks)
    return fold.memories.rom(*fold.weight_rom_shape).cost


def pool_resources(pooling: Pooling) -> Resources:
    total, width = Resources(), pooling.lanes * pooling.values.bits
    for sweep in pooling.sweeps:
        registers = sweep.run - 1
        if registers > LONGEST_SHIFT_REGISTER:
            total, registers = total + pooling.memories.ram(sweep.run - 2, width).cost + _counter(sweep.run), 1
        total += _counter(sweep.run) + _counter(sweep.extent) + _counter(sweep.window)
        total += Resources(round(width * (2.6 + registers * pooling.memories.family.luts_per_flip_flop)))
    return _scaled(total, pooling.memories.family)


def table_resources(table: Table) -> Resources:
    memories, contents = table.memories, table.contents
    rom = replace(memories.rom(*contents.shape).cost, brams=memories.rom_blocks(contents))
    queue = _queue(table.queue_depth, table.lanes * table.outputs.bits, memories)
    return _scaled(rom * table.lanes + queue, memories.family)


def branch_resources(branch: Branch, memories: Memories) -> Resources:
    bits, regrouping = branch.values.bits, branch.regrouping
    joining = Resources(_regroup_luts(regrouping, bits, memories.family) + regrouping.lanes_out * bits + 20)
    return _scaled(_queue(branch.depth, regrouping.lanes_out * bits, memories) + joining, memories.family)


def _queue(depth: int, width: int, memories: Memories) -> Resources:
    return memories.ram(depth, width).cost + _counter(depth) * 5


def logic_product_luts(fold: Fold) -> float:
    """One multiplier in logic, with the adders that join it to the sum."""
    logic, activation_bits = fold.work.logic, fold.work.inputs.bits
    if isinstance(logic, Logarithmic):
        return logic.stages * (activation_bits + fold.work.weights.bits) * 7.0
    assert isinstance(logic, Radix4)
    return _radix4_luts(logic, activation_bits)


def _offset_saving(fold: Fold) -> float:
    """In one pixel lane: what the offset multipliers save, less their shared sum and its adders."""
    logic, bits = fold.work.offset_logic, fold.work.inputs.bits
    if not logic or not fold.offset_outputs:
        return 0
    each = fold.inputs * (logic_product_luts(fold) - _radix4_luts(logic, bits)) - dsp_product_luts(fold)
    return len(fold.offset_outputs) * each - (fold.inputs + 2 * len(logic.digits) - 5) * (bits + 2 + _ADDER_ENDS)


def dsp_product_luts(fold: Fold) -> float:
    return fold.work.inputs.bits + fold.work.weights.bits + _ADDER_ENDS + 2


@cache
def _radix4_luts(multiplier: Radix4, operand_bits: int) -> float:
    selects = sum(1 + (digits.high - digits.low > 3) for digits in multiplier.digits)
    return selects * (operand_bits + 1.5) + len(multiplier.digits) * (operand_bits + 3 + _ADDER_ENDS)


@per_fold
def _without_roms(fold: Fold) -> Resources:
    work, memories = fold.work, fold.memories
    input_bits, sum_bits, address_bits = work.inputs.bits, work.accumulator.bits, fold.line_buffer_depth.bit_length()
    on_dsps = sum(map(len, fold.dsp_groups[: fold.dsp_units]))
    in_logic = fold.outputs * fold.inputs - on_dsps
    columns = fold.outputs * fold.passes_per_slot

    lane_luts = in_logic * logic_product_luts(fold) + on_dsps * dsp_product_luts(fold) - _offset_saving(fold)
    lane_luts += fold.outputs * (sum_bits - input_bits - work.weights.bits + 2) + address_bits + _ADDER_ENDS
    lane_registers = fold.word_lanes * input_bits * (2 + math.ceil(fold.outputs / CELL_OUTPUTS)) + address_bits + 6
    lane_registers += fold.outputs * (fold.inputs * work.weights.bits + sum_bits) + on_dsps * 16
    if work.pool:
        lane_luts += fold.outputs * (2 * sum_bits + _ADDER_ENDS)
    lane = memories.buffer(fold.line_buffer_depth, fold.word_lanes * input_bits).cost
    lane += memories.buffer(fold.slots, sum_bits).cost * columns

    taps = sum(work.pass_steps(fold.outputs)[: fold.listed_passes])
    encoded = (in_logic - len(fold.offset_outputs) * fold.inputs) * (work.weights.bits > 2)
    luts = encoded * (work.weights.bits + _ADDER_ENDS) + taps * 0.6 + 6 * address_bits + 130 + 90 * bool(work.pool)
    luts += fold.lanes * sum_bits * mux_luts(fold.pixels * fold.beats_per_slot)
    luts += fold.lanes * (_radix4_luts(work.rescaler, sum_bits) + 3 * sum_bits)
    registers = fold.lanes * sum_bits * 2 + 4 * address_bits + 4 * fold.array_latency + 30
    luts += fold.pixels * lane_luts + (registers + fold.pixels * lane_registers) * memories.family.luts_per_flip_flop

    counted = (
        fold.words_per_tap,
        taps,
        len(fold.pass_cycles) // fold.listed_passes,
        fold.block_cycles,
        fold.grid.width * fold.words_per_pixel,
    )
    counted += (fold.beats_per_pixel, fold.slots, fold.slots, *[fold.grid.height] * 3, *[fold.queue_depth] * 2)
    total = sum(map(_counter, counted), lane * fold.pixels + Resources(round(luts), fold.pixels * fold.dsp_units))
    return total + memories.ram(fold.queue_depth, fold.lanes * min(work.outputs.bits, sum_bits + 4)).cost


@cache
def _counter(count: int) -> Resources:
    return Resources(round(1.5 * (count - 1).bit_length()) + 3 if count > 1 else 0)


def _regroup_luts(regrouping: Regrouping, bits: int, family: Family) -> int:
    luts = 0.0
    if regrouping.gathered > 1:
        luts += regrouping.gathered * (1 + regrouping.lanes_in * bits * family.luts_per_flip_flop) + 20
    if regrouping.scattered > 1:
        luts += regrouping.scattered * regrouping.lanes_out * bits + 20
    return round(luts)
