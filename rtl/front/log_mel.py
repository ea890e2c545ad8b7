"""The sound front end of `core/sound.py`, around one multiplier that takes a bit in each cycle.

A frame is worked on in place, in one RAM. Each phase walks through its places:

    load       stores the samples at bit-reversed addresses, and notes their headroom
    window     shifts each sample up, and multiplies it by the Hann window
    a stage    does the butterflies of bins k and M - k together, at those places whose angle is in the first quadrant
    bands      adds up one band's weighted powers, gives its logarithm, and goes back to where the next band starts
"""

from typing import Any

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from ...core.encoding import NARROW_BITS
from ...core.network import Interval
from ...core.sound import (
    CODES_PER_OCTAVE,
    COSINE_BITS,
    LOG_FRACTIONS,
    MANTISSA_BITS,
    SAMPLE_BITS,
    WEIGHT_BITS,
    LogMel,
)
from ...targets.cells import Write, resized
from ..blocks.logic import Component, Counter, beats, delay, lookup, wire
from ..blocks.memories import build_buffer, build_rom
from ..plan.memories import Memories, to_bits

_WORD = signed(SAMPLE_BITS)
_TOTAL_BITS = 31
_LEVEL = signed(10)
_BIN = data.StructLayout({"weight": WEIGHT_BITS, "band": 2, "is_last": 1})
"""The low bits of a bin's mel position. It rises by `weight` in one band, and falls by as much in the one before."""


class SerialMultiplier(Component):
    """Adds `word * coefficient` to `total`, or takes it off, in the 16 cycles after `start`.

    Ports:
        start: Reads `word`, `coefficient` and `subtracts`.
        at_sign: Must be high in the 15th of those cycles. The coefficient's next bit has a negative weight.
        clear: Sets `total` to 0.
    """

    start: In(1)
    word: In(_WORD)
    coefficient: In(_WORD)
    subtracts: In(1)
    at_sign: In(1)
    clear: In(1)
    total: Out(_TOTAL_BITS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits_left = Signal(SAMPLE_BITS, reset_less=True)
        m.d.sync += bits_left.eq(Mux(self.start, self.coefficient.as_unsigned(), bits_left[1:]))
        # An operand that is to be taken off is held inverted, and is added with a carry.
        operand = Signal(signed(_TOTAL_BITS), reset_less=True)
        inverted = Signal(reset_less=True)
        flips = wire(m, Mux(self.start, self.subtracts, self.at_sign))
        following = Mux(self.start, self.word, Cat(inverted, operand[:-1]).as_signed())
        m.d.sync += operand.eq(following ^ flips.replicate(_TOTAL_BITS))
        m.d.sync += inverted.eq((inverted & ~self.start) ^ flips)

        total = Signal(_TOTAL_BITS, reset_less=True)
        with m.If(self.clear):
            m.d.sync += total.eq(0)
        with m.Elif(bits_left[0]):
            m.d.sync += total.eq(_sum_with_carry(total, operand.as_unsigned(), inverted))
        m.d.comb += self.total.eq(total)
        return m


class Logarithm(Component):
    """Adds up a band's energy, and turns it into a code.

    Ports:
        adds, power: Add `power` to the energy.
        finish: Starts the logarithm, given the frame's `headroom`. The energy is 0 again once the code has left on `o`.
    """

    def __init__(self, sizes: LogMel) -> None:
        self.sizes = sizes
        ports = {"adds": In(1), "power": In(_TOTAL_BITS), "finish": In(1), "headroom": In(range(SAMPLE_BITS))}
        super().__init__(ports | {"o": Out(beats(Interval.of_width(NARROW_BITS, signed=False), 1))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        energy = Signal(_TOTAL_BITS)
        # The level is kept an octave too high. Once even that is negative, no mantissa can bring it above 0.
        level = Signal(_LEVEL, reset_less=True)
        top_levels = CODES_PER_OCTAVE * (_TOTAL_BITS - 2 * np.arange(SAMPLE_BITS)) + self.sizes.code_offset
        mantissa = energy[-1 - MANTISSA_BITS : -1]
        fraction = delay(m, lookup([codes - CODES_PER_OCTAVE for codes in LOG_FRACTIONS], mantissa))
        with m.FSM():
            with m.State("Add"):
                m.d.sync += level.eq(lookup(top_levels.tolist(), self.headroom))
                with m.If(self.adds):
                    m.d.sync += energy.eq(energy + self.power)
                with m.If(self.finish):
                    m.next = "Normalise"
            with m.State("Normalise"):
                with m.If(energy[-1] | level[-1]):
                    m.next = "Round"
                with m.Else():
                    m.d.sync += [energy.eq(energy.shift_left(1)), level.eq(level - CODES_PER_OCTAVE)]
            with m.State("Round"):
                m.d.sync += level.eq(level + fraction)
                m.next = "Give"
            with m.State("Give"):
                m.d.comb += self.o.valid.eq(1)
                m.d.sync += energy.eq(0)
                with m.If(self.o.ready):
                    m.next = "Add"
        m.d.comb += self.o.payload[0].eq(Mux(level[-1], 0, level))
        return m


class LogMelBank(Component):
    """Takes a frame's samples on `i`, and gives its bands' codes on `o`."""

    def __init__(self, sizes: LogMel, memories: Memories) -> None:
        self.sizes = sizes
        self.memories = memories
        bits = sizes.stages
        self.phase = Signal(bits + 3, init=1)
        """One bit is set: that of the load, the window, a stage, or the bands."""
        self.place = Signal(bits)
        self.angle = Signal(bits)
        """The angle of a stage's `place`, in `frame_length`ths of a turn."""
        self.bin_mask = Signal(bits)
        """The bits of `place` that count bins, and not transforms."""
        self.is_mirrored = Signal()
        """Whether a butterfly is that of bin M - k, and not of k."""
        self.products = Signal(range(3))
        """How many products have been started at this place. It selects the words that are read next."""
        samples = Interval.of_width(SAMPLE_BITS, signed=True)
        codes = Interval.of_width(NARROW_BITS, signed=False)
        super().__init__({"i": In(beats(samples, 1)), "o": Out(beats(codes, 1))})

    @property
    def loading(self) -> Value:
        return self.phase[0]

    @property
    def windowing(self) -> Value:
        return self.phase[1]

    @property
    def half_size(self) -> Value:
        """M in a stage, and 0 in any other phase."""
        return self.phase[2:-1]

    @property
    def banding(self) -> Value:
        return self.phase[-1]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.multiplier = multiplier = SerialMultiplier()
        m.submodules.logarithm = logarithm = Logarithm(self.sizes)
        m.d.comb += [self.o.valid.eq(logarithm.o.valid), self.o.payload.eq(logarithm.o.payload)]
        m.d.comb += [logarithm.o.ready.eq(self.o.ready), logarithm.power.eq(multiplier.total)]

        result = Signal(_WORD, reset_less=True)
        result_address = Signal.like(self.place, reset_less=True)
        writes = Signal()
        address = self._address(m)
        write = Write(writes, result_address, result.as_unsigned())
        stored = build_buffer(m, self.memories, self.sizes.frame_length, write, address)
        word = Signal(_WORD, reset_less=True)
        entry = self._table_entry(m, multiplier)
        m.d.comb += [multiplier.word.eq(word), multiplier.coefficient.eq(Mux(self.banding, word, entry))]

        used_bits = Signal(SAMPLE_BITS - 1)
        m.d.comb += logarithm.headroom.eq(delay(m, _leading_zeros(used_bits)))

        band = Counter(m, self.sizes.bands, logarithm.o.valid & logarithm.o.ready, "band")
        mel_bin = _BIN(entry[: _BIN.size])
        bands_ahead = delay(m, (mel_bin.band - band.value)[:2])
        next_band_start = Signal.like(self.place, reset_less=True)
        at_last_place = delay(m, self.place.all())

        tick = Signal(range(SAMPLE_BITS))
        at_last_tick = delay(m, tick == SAMPLE_BITS - 2, reset=True)
        m.d.sync += [writes.eq(0), tick.eq(0), logarithm.adds.eq(0), multiplier.at_sign.eq(tick == SAMPLE_BITS - 3)]
        with m.FSM():
            with m.State("Choose"):
                m.d.comb += multiplier.clear.eq(1)
                with m.If(self.loading):
                    m.next = "Load"
                with m.Elif(self.angle[-1] | (self.angle[-2] & self.angle[:-2].any())):
                    m.next = "Advance"
                with m.Else():
                    m.next = "Read"
            with m.State("Load"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += [result.eq(self.i.payload[0]), result_address.eq(self.place[::-1])]
                with m.If(self.i.valid):
                    m.d.sync += writes.eq(1)
                    m.next = "Advance"
            with m.State("Read"):
                m.next = "Fetch"
            with m.State("Fetch"):
                m.d.sync += word.eq(stored)
                with m.If(self.windowing):
                    m.next = "Shift up"
                with m.Else():
                    m.next = "Start"
            with m.State("Shift up"):
                m.d.sync += [word.eq(word.shift_left(1)), tick.eq(tick + 1)]
                with m.If(tick == logarithm.headroom):
                    m.d.sync += [word.eq(word.shift_right(1)), tick.eq(0)]
                    m.next = "Start"
            with m.State("Start"):
                m.d.comb += multiplier.start.eq(1)
                m.d.sync += self.products.eq(self.products + 1)
                # The last butterfly's upper result has waited until now, since this one needed what it replaces.
                m.d.sync += writes.eq(self.products[0])
                m.next = "Multiply"
            with m.State("Multiply"):
                m.d.sync += tick.eq(tick + 1)
                with m.If(~self.windowing):
                    m.d.sync += word.eq(stored)
                with m.If(at_last_tick):
                    with m.If(self.products[0] & ~self.windowing):
                        m.next = "Start"
                    with m.Elif(self.banding):
                        m.next = "Weigh"
                    with m.Else():
                        m.next = "Lower half"
            with m.State("Lower half"):
                halved = _sum_with_carry(word, multiplier.total[COSINE_BITS:].as_signed(), Const(1))[1:]
                m.d.sync += [result.eq(halved), result_address.eq(address), writes.eq(1), self.products.eq(0)]
                with m.If(self.windowing):
                    m.next = "Advance"
                with m.Else():
                    m.next = "Upper half"
            with m.State("Upper half"):
                m.d.sync += [result.eq(word - result), result_address.eq(result_address | self.half_size)]
                # Bins 0 and M/2 are their own mirror images.
                with m.If(~self.is_mirrored & self.angle[:-2].any()):
                    m.d.sync += self.is_mirrored.eq(1)
                    m.next = "Choose"
                with m.Else():
                    m.d.sync += self.is_mirrored.eq(0)
                    m.next = "Advance"
            with m.State("Weigh"):
                # The power is added as many times as its weight says.
                is_under_weight = tick < mel_bin.weight
                m.d.sync += logarithm.adds.eq(~bands_ahead[1] & (is_under_weight ^ bands_ahead[0]))
                m.d.sync += [tick.eq(tick + 1), self.products.eq(0)]
                with m.If(at_last_tick):
                    m.next = "Next bin"
            with m.State("Next bin"):
                with m.If(bands_ahead == 0):
                    m.d.sync += next_band_start.eq(self.place)
                with m.If((bands_ahead == 2) | mel_bin.is_last):
                    m.d.comb += logarithm.finish.eq(1)
                    m.next = "Next band"
                with m.Else():
                    m.next = "Advance"
            with m.State("Next band"), m.If(logarithm.o.valid & logarithm.o.ready):
                m.d.sync += self.place.eq(next_band_start)
                with m.If(band.last):
                    m.d.sync += [self.place.eq(0), self.phase.eq(1), self.bin_mask.eq(0), used_bits.eq(0)]
                m.next = "Choose"
            with m.State("Advance"):
                m.d.sync += [self.place.eq(self.place + 1), self.angle.eq(self.angle + self.half_size[::-1])]
                with m.If(self.loading):
                    m.d.sync += used_bits.eq(used_bits | (result[:-1] ^ result[-1].replicate(len(used_bits))))
                with m.If(at_last_place):
                    m.d.sync += [self.phase.eq(self.phase << 1), self.bin_mask.eq(self.bin_mask | self.half_size)]
                m.next = "Choose"
        return m

    def _address(self, m: Module) -> Value:
        """A butterfly reads O[k], O[-k] and E[k] in turn, and a bin H[k] and H[-k]."""
        mirror = delay(m, (self.place & ~self.bin_mask) | ((-self.place).as_unsigned()[:-1] & self.bin_mask))
        in_transform = Mux(self.is_mirrored ^ self.products[0], mirror, self.place)
        # The window has no bins, so every place is its own mirror image there.
        return delay(m, in_transform | Mux(self.products[1], 0, self.half_size))

    def _table_entry(self, m: Module, multiplier: SerialMultiplier) -> Value:
        """The cosine for the next product, whose sign goes to the multiplier; or the bin, as `_BIN`.

        The table holds half a turn of cosines, and then the bins.
        """
        sizes = self.sizes
        bins = sizes.positions % (1 << _BIN["is_last"].offset)
        bins[-1] |= 1 << _BIN["is_last"].offset
        contents = to_bits(np.concatenate([sizes.cosines[: len(bins)], bins])[:, None], SAMPLE_BITS)
        # A sine is the cosine of a quarter turn earlier, and the mirror image of a bin has the opposite cosine.
        of_butterfly = Cat(self.angle[:-2], (self.angle[-2:] - self.products[0])[:2])
        turn = wire(m, Mux(self.windowing, self.place[::-1], of_butterfly))
        is_opposite = self.windowing | (self.is_mirrored & ~self.products[0])
        m.d.sync += multiplier.subtracts.eq(~self.banding & (turn[-1] ^ is_opposite))
        address = delay(m, Cat(Mux(self.banding, self.place[:-1], turn[:-1]), self.banding))
        return build_rom(m, self.memories, contents, address).as_signed()


def _sum_with_carry(one: Value, other: Value, carry: Value) -> Value:
    """`one + other + carry` at the wider operand's width, in one carry chain, which Yosys does not find by itself."""
    width = max(len(one), len(other))
    return (Cat(carry, resized(one, width)) + Cat(carry, resized(other, width)))[1 : width + 1]


def _leading_zeros(bits: Value) -> Value:
    """The bits are one fewer than a power of two."""
    if len(bits) == 1:
        return ~bits
    half = len(bits) // 2
    is_in_low_half = bits[half:] == 0
    return Cat(Mux(is_in_low_half, _leading_zeros(bits[:half]), _leading_zeros(bits[half + 1 :])), is_in_low_half)
