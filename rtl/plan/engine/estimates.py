"""What an engine will take of the chip. DSPs and memories are counted; LUTs follow the circuits in `blocks/engine/`."""

from ....targets.resources import Resources
from ..estimates import MITCHELL_ENCODER_LUTS, multiplier_luts
from ..multipliers import DspMultiplier, Mitchell
from .array import WORD_BITS, Array
from .memory import EngineMemory
from .program import Program

NUMBER_BANKS = 4
"""The requantiser's numbers of this many passes wait in its RAM, since the drain lags behind the fetches."""

# These are fitted to nextpnr's count of the iCE40's cells.
_CONTROL_LUTS = 330  # The sequencer's states and loops, the addresses, the intake and the ports.
_CONTROL_REGISTERS = 250
_STREAMING_LUTS = 200  # These include the flash reader's.
_INPUT_LANE_LUTS = 30  # These include the link's.
_ARRAY_SCALE = 0.85


def engine_resources(program: Program, memory: EngineMemory, score_bits: int) -> Resources:
    schedule = program.schedule
    array = schedule.array
    memories = memory.memories
    sum_bits = program.accumulator.bits
    scaled_bits = sum_bits + program.rescaler.weights.bits

    luts = _CONTROL_LUTS + array_luts(array) + _STREAMING_LUTS * bool(program.streamed_words)
    luts += _INPUT_LANE_LUTS * schedule.intake.lanes
    # Each PE has an accumulator and a place in the drain's shift register; a max-pool adds a comparison and a register.
    luts += array.pe * sum_bits * (2 + 2 * array.keeps_largest)
    luts += multiplier_luts(program.rescaler) + 2 * scaled_bits * len(program.rescale.shift_stages)
    # The held word, the written word, and the weights' ways out of their packings.
    luts += 2 * WORD_BITS + (len(array.packings) - 1) * array.multipliers * array.stored_bits / 2
    operand_lanes = array.simd + array.pe * array.has_depthwise
    registers = _CONTROL_REGISTERS + WORD_BITS + operand_lanes * array.code_bits
    registers += program.headers.width + program.numbers.width
    luts += registers * memories.family.luts_per_flip_flop

    rams = memory.cost(program.depth) + memories.buffer(array.pe, score_bits).cost
    rams += memories.buffer(schedule.cache_depth, array.pe * array.stored_bits).cost * array.simd
    rams += memories.buffer(NUMBER_BANKS * schedule.number_words, program.numbers.width).cost
    rams += memories.buffer(schedule.tap_depth, program.taps.width).cost
    if (table := program.table_rom) is not None:
        rams += Resources(memories.rom(*table.shape).cost.luts, brams=memories.rom_brams(table))
    return rams + Resources(round(luts), dsps=array.dsps)


def array_luts(array: Array) -> float:
    """The multipliers with their adders. This needs no schedule, and so rules large arrays out quickly."""
    luts = 0.0
    for bank in array.banks.values():
        for lane in bank:
            on_dsp = isinstance(lane, DspMultiplier)
            luts += array.pe * (lane.products.bits if on_dsp else multiplier_luts(lane))
        if isinstance(bank[0], Mitchell):
            luts += (array.simd + array.pe * array.has_depthwise) * MITCHELL_ENCODER_LUTS
    return _ARRAY_SCALE * luts
