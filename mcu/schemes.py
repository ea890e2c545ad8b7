"""The ways to form products, and how each keeps its operands. `templates/steps.c` has the code of each.

A *slot* is the weights that one multiplication takes. A word of weights has one lane for each weight of a slot.
Narrow weights take only a field of a lane, and the word then holds several slots.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ..targets.processors import Processor
from .traits import Traits

LONGEST_RUN = 32
_SHORTEST_BATCH = 4
_FIELDS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Scheme:
    field_bits: int = 8
    """The flash that one weight takes."""
    value_type: str = "uint8_t"
    """The C type of the band."""
    value_offset: int = 0
    """What the band adds to the values of a map. The biases make up for it."""
    longest_run: int = LONGEST_RUN

    name: ClassVar[str]
    taps: ClassVar[int] = 1
    """The neighbouring values of the band that one step takes."""
    slot_channels: ClassVar[int] = 1
    """The output channels that one slot serves."""
    lane_bits: ClassVar[int] = 8
    most_sums: ClassVar[int] = 16

    @cached_property
    def value_bytes(self) -> int:
        return 2 if "16" in self.value_type else 1

    @cached_property
    def word_bytes(self) -> int:
        return self.taps * self.slot_channels * self.lane_bits // 8

    @cached_property
    def word_slots(self) -> int:
        return self.lane_bits // self.field_bits

    @cached_property
    def is_unsigned(self) -> bool:
        """Whether a field holds the weight less the lowest one. The sum of the window's values then makes up for it."""
        return self.lane_bits == 16 and self.field_bits < 8

    def slots(self, channels: int) -> int:
        return -(-channels // self.slot_channels)

    def words(self, steps: int, channels: int) -> int:
        return -(-steps * self.slots(channels) // self.word_slots)

    def loads_two(self, channels: int) -> bool:
        """Whether one LDRD brings two slots."""
        return False

    def sum_registers(self, channels: int) -> int:
        """For one pixel."""
        return self.slots(channels) * self.slot_channels

    def reach(self, processor: Processor) -> int:
        """The largest offset, in values, that a load from the band can have."""
        return processor.load_reach[self.value_bytes - 1] // self.value_bytes

    def weight_reach(self, processor: Processor) -> int:
        """How many words of weights the loads from one pointer can reach."""
        return processor.load_reach[0 if self.word_bytes == 1 else 2] // self.word_bytes + 1


@dataclass(frozen=True)
class Scalar(Scheme):
    """One product for each multiplication."""

    name: ClassVar[str] = "scalar"


@dataclass(frozen=True)
class Approximate(Scheme):
    """Products from tables. Its band holds the true values, so `value_offset` is not used."""

    most_sums: ClassVar[int] = 4


@dataclass(frozen=True)
class MitchellTables(Approximate):
    name: ClassVar[str] = "mitchell"


@dataclass(frozen=True)
class IlmTables(Approximate):
    name: ClassVar[str] = "ilm"


@dataclass(frozen=True)
class SplitProduct(Scheme):
    """One multiplication gives the products of two channels, 15 bits apart, and a shift parts them.

    The values are kept above 0. So the low product borrows from the high one whenever its weight is negative, and the
    bias can pay that back.
    """

    name: ClassVar[str] = "split"
    slot_channels: ClassVar[int] = 2
    lane_bits: ClassVar[int] = 16
    high_shift: ClassVar[int] = 15


@dataclass(frozen=True)
class Batched(Scheme):
    """Like `SplitProduct`, but narrow products leave room to add up a whole run before they are parted."""

    name: ClassVar[str] = "batched"
    slot_channels: ClassVar[int] = 2
    lane_bits: ClassVar[int] = 16
    high_shift: ClassVar[int] = 16

    def sum_registers(self, channels: int) -> int:
        return self.slots(channels)


@dataclass(frozen=True)
class Dual(Scheme):
    """SMLAD adds the products of two taps to one sum."""

    name: ClassVar[str] = "dual"
    taps: ClassVar[int] = 2
    lane_bits: ClassVar[int] = 16

    def loads_two(self, channels: int) -> bool:
        return self.word_slots == 1 and channels % 2 == 0

    def weight_reach(self, processor: Processor) -> int:
        return 255  # as far as LDRD reaches


@dataclass(frozen=True)
class Halves(Scheme):
    """For depthwise layers: one load brings two channels, and SMLABB and SMLATT each take theirs."""

    name: ClassVar[str] = "halves"
    slot_channels: ClassVar[int] = 2
    lane_bits: ClassVar[int] = 16


@dataclass(frozen=True)
class Vector(Scheme):
    """Helium's VMLADAVA adds the products of 16 taps to one sum, which must lie in an even register."""

    is_aligned: bool = False
    """Whether every load starts on a word. Such loads reach four times as far."""

    name: ClassVar[str] = "vector"
    taps: ClassVar[int] = 16
    most_sums: ClassVar[int] = 6

    def reach(self, processor: Processor) -> int:
        return 508 if self.is_aligned else 127

    def weight_reach(self, processor: Processor) -> int:
        return 32


def schemes_for(processor: Processor, traits: Traits, depth: int, groups: int, is_depthwise: bool) -> list[Scheme]:
    """Those that give the layer's exact sums. `depth` is the number of input channels that one kernel sees."""
    if not traits.mac.is_exact:
        return [(MitchellTables if traits.mac.is_mitchell else IlmTables)(value_type="int16_t")]
    is_wide = traits.input_bits > 8
    narrowest = next(bits for bits in _FIELDS if bits >= traits.weight_bits)
    if "dsp" in processor.extensions:
        offset = -(1 << 15) if is_wide else 0
        if is_depthwise:
            return [Halves(bits, "int16_t", offset) for bits in (16, 8)]
        # An odd run of taps is filled up with a weight of 0, which one bit cannot hold.
        fields = {16, 8, max(narrowest, 2 if depth % 2 else 1) if groups == 1 else 8}
        found: list[Scheme] = [Dual(bits, "int16_t", offset) for bits in sorted(fields)]
        if "helium" in processor.extensions and not is_wide:
            fields = {8, max(narrowest, 2)}
            found += [Vector(bits, "int8_t", -128, is_aligned=depth % 4 == 0) for bits in sorted(fields)]
        return found
    found = [Scalar(value_type="uint16_t" if is_wide else "uint8_t")]
    if is_wide or is_depthwise:
        return found
    found.append(SplitProduct(16, "uint16_t", 1))
    highest = (1 << traits.input_bits) - 1
    signed_batch = 0x7FFF // (highest << traits.weight_bits - 1)
    if signed_batch >= _SHORTEST_BATCH:
        found.append(Batched(16, longest_run=min(signed_batch, LONGEST_RUN)))
    if narrowest < 8 and groups == 1:
        unsigned_batch = 0xFFFF // (highest * ((1 << narrowest) - 1))
        found.append(Batched(narrowest, longest_run=min(unsigned_batch, LONGEST_RUN)))
    return found
