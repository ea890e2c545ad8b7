"""An engine's passes as the words in its memory.

The memory holds, in this order: the words that pad the maps; the program; one word through which any rest of the
program streams in from outside; and the maps. The program is each pass's header, numbers, taps and weights.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....core.network import Integers, Interval
from ....targets.cells import Bits
from ..memories import to_bits, varying_bits
from ..multipliers import Radix4
from ..records import Field, record_bits
from ..rescale import Rescale
from .array import WORD_BITS, BankKey
from .routines import Routine
from .schedule import HEADER_WORDS, PadWord, Pass, Schedule
from .walks import Tap

Words = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Records:
    """Memory holds only the bits that differ between them, so a feature that a network never uses costs nothing."""

    fields: Mapping[str, Field]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, int]]) -> Records:
        return cls({name: Field.of([row[name] for row in rows]) for name in rows[0]})

    @cached_property
    def bits(self) -> Bits:
        return record_bits(self.fields)

    @cached_property
    def width(self) -> int:
        return int(varying_bits(self.bits).sum())

    def words(self, per_record: int = 1) -> Words:
        return _words(self.bits[:, varying_bits(self.bits)], per_record)


@dataclass(frozen=True, eq=False)
class Program:
    schedule: Schedule
    most_words: int
    """The depth of the memory that the chip has for it."""

    # The memory

    @cached_property
    def pad_rows(self) -> dict[PadWord, int]:
        words = dict.fromkeys(word for each in self.schedule.passes for word in each.pads)
        return {word: row for row, word in enumerate(words)}

    @property
    def first_row(self) -> int:
        return len(self.pad_rows)

    @cached_property
    def resident_words(self) -> int:
        """How much of the program the memory holds. It is below 1 if the maps leave no room."""
        return min(self.schedule.program_words, self.most_words - self.first_row - 1 - self.schedule.map_words)

    @property
    def streamed_words(self) -> int:
        """The engine asks for the next word as soon as it has used one, so the stream ends with a spare one."""
        rest = self.schedule.program_words - self.resident_words
        return rest + 1 if rest else 0

    @property
    def streaming_row(self) -> int:
        return self.first_row + self.resident_words

    def place(self, name: str) -> int:
        return self.streaming_row + 1 + self.schedule.places[name]

    @property
    def depth(self) -> int:
        return self.streaming_row + 1 + self.schedule.map_words

    @property
    def address_bits(self) -> int:
        return (self.depth - 1).bit_length()

    @cached_property
    def image(self) -> Words:
        """The memory's first `streaming_row` words, and behind them the `streamed_words`."""
        schedule = self.schedule
        headers = self.headers.words(HEADER_WORDS)
        numbers = self.numbers.words().reshape(len(headers), -1)
        taps = np.split(self.taps.words().ravel(), np.cumsum(list(map(schedule.tap_words, schedule.passes)))[:-1])
        parts = [_words(to_bits(np.array(list(self.pad_rows)), schedule.array.field_bits)).ravel()]
        for each, *records in zip(schedule.passes, headers, numbers, taps, strict=True):
            parts += [*records, self._weight_words(each)]
        return np.concatenate([*parts, np.zeros(min(1, self.streamed_words), np.uint64)])

    @property
    def is_encodable(self) -> bool:
        """Only extreme biases and shifts make a record too wide."""
        return max(self.numbers.width, self.taps.width, math.ceil(self.headers.width / HEADER_WORDS)) <= WORD_BITS

    # The headers

    @cached_property
    def headers(self) -> Records:
        return Records.of([self._header(each) for each in self.schedule.passes])

    def _header(self, each: Pass) -> dict[str, int]:
        """A loop's field is one less than its count."""
        array = self.schedule.array
        routine = each.routine
        source = self.schedule.maps[routine.inputs[0]].shape
        down, across = routine.stride
        rows, columns, _ = routine.result
        return {
            # For the sequencer
            "tap_words": self.schedule.tap_words(each),
            "steps": each.walk.steps_per_tap - 1,
            "taps": len(each.walk.taps) - 1,
            "runs": len(routine.positions) - 1,
            "columns": columns - 1,
            "rows": rows - 1,
            "fetches": (1 << array.fetches_per_step(routine)) - 1,  # a set bit for each
            "holds_weights": each.holds_weights,
            "pauses": each.pauses,
            "is_last": each is self.schedule.passes[-1],
            # For the addresses
            "origin": self.place(routine.inputs[0]) + each.first_plane * source.pixels,
            "to_next_pixel": across,
            "to_next_row": self._wrapped(down * source.width - (columns - 1) * across),
            "word_stride": each.walk.word_stride,
            "destination": self.place(routine.name),
            # For the array and the drain. These stay the same between two pauses.
            "depthwise": routine.depthwise,
            "packing": array.packings.index(array.weights_per_field(routine)),
            "bank": list(array.banks).index(BankKey.of(routine)),
            "lowest_input": routine.input_ranges[0].low * BankKey.of(routine).signed,
            "largest_code": self._largest_code(routine),
            "has_table": routine.table is not None,
            "table": self.table_numbers.get(self._table_codes(routine), 0),
        }

    def _largest_code(self, routine: Routine) -> int:
        """No routine reads the scores' codes, so those take another's limit, which is least likely to cost a bit."""
        low, high = routine.input_ranges[0] if routine.gives_scores else routine.clipped_range
        return high - low

    def _wrapped(self, distance: int) -> int:
        return distance % (1 << self.address_bits)

    # The taps

    @cached_property
    def taps(self) -> Records:
        rows = []
        for each in self.schedule.passes:
            if count := self.schedule.tap_words(each):
                entries = [
                    self._tap(each, tap, position) for position in each.routine.positions for tap in each.walk.taps
                ]
                rows += entries + entries[:1] * (count - len(entries))
        return Records.of(rows)

    def _tap(self, each: Pass, tap: Tap, position: tuple[int, int]) -> dict[str, int]:
        """The four counts are the output rows and columns, from each side, for which the tap lies outside the map."""
        routine = each.routine
        source = self.schedule.maps[routine.inputs[0]].shape
        top, left, _, _ = routine.padding
        down = position[0] + tap.row - top
        # An unfolded map has its padding to the left and right in it.
        across = position[1] + tap.column - (0 if self.schedule.is_unfolded(routine) else left)
        above, below = _outside(down, routine.stride[0], source.height, routine.result.height)
        before, behind = _outside(across, routine.stride[1], source.width, routine.result.width)
        to_source = self.place(routine.inputs[tap.source]) - self.place(routine.inputs[0])
        return {
            "offset": self._wrapped(to_source + tap.plane * source.pixels + down * source.width + across),
            "top": above,
            "bottom": below,
            "left": before,
            "right": behind,
            "pad_row": self.pad_rows[each.pads[tap.plane]],
        }

    # The weights

    def _weights(self, each: Pass) -> Integers:
        """By step, PE and SIMD lane. A depthwise step has its one weight in every lane."""
        array = self.schedule.array
        routine = each.routine
        kernels = routine.numbers.weights[each.channels.start : each.channels.stop]
        if routine.groups > 1 and not routine.depthwise:
            groups = np.array(each.channels) * routine.groups // routine.result.channels
            is_own = groups[:, None] == np.arange(routine.groups)
            kernels = kernels[:, :, :, None] * is_own[:, None, None, :, None]
        # `IDLE` picks the 0 at the end.
        rows = np.pad(kernels.reshape(len(kernels), -1), [(0, array.pe - len(kernels)), (0, 1)])
        weights = rows[:, each.walk.operands.reshape(each.walk.steps, -1)].swapaxes(0, 1)
        return np.broadcast_to(weights, (each.walk.steps, array.pe, array.simd)).astype(np.int64)

    def _weight_words(self, each: Pass) -> Words:
        array = self.schedule.array
        per_field = array.weights_per_field(each.routine)
        fetches = array.fetches_per_step(each.routine)
        stored = array.bank_of(each.routine)[0].stored(self._weights(each)[: each.loaded_steps])
        stored = np.pad(stored, [(0, 0), (0, 0), (0, -array.simd % per_field)])[:, :, : fetches * per_field]
        fields = stored.reshape(-1, array.pe, fetches, per_field).swapaxes(1, 2).reshape(-1, per_field)
        bits = to_bits(fields, array.field_bits // per_field)
        bits = np.pad(bits, [(0, 0), (0, array.field_bits - bits.shape[1])])
        return _words(bits.reshape(-1, array.pe * array.field_bits)).ravel()

    # The requantiser

    @cached_property
    def accumulator(self) -> Interval:
        """The range of every sum, whichever of its multipliers fall short."""
        array = self.schedule.array
        most = {key: sum(lane.most_shortfall for lane in bank) for key, bank in array.banks.items()}
        passes = self.schedule.passes
        return Interval(
            min(
                -1, *(each.routine.sum_range.low - each.walk.steps * most[BankKey.of(each.routine)] for each in passes)
            ),
            max(routine.sum_range.high for routine in array.routines),
        )

    @cached_property
    def rescaler(self) -> Radix4:
        largest = max(int(routine.numbers.multiplier.max()) for routine in self.schedule.array.routines)
        return Radix4(self.accumulator, Interval(0, max(1, largest)))

    @cached_property
    def rescale(self) -> Rescale:
        """It has `number_words` channels for each pass, of which the spare ones repeat the last."""
        columns = []
        for each in self.schedule.passes:
            routine = each.routine
            numbers = routine.numbers
            weights = self._weights(each)
            lanes = enumerate(self.schedule.array.bank_of(routine))
            shortfall = np.sum([lane.shortfall(weights[:, :, index]).sum(axis=0) for index, lane in lanes], axis=0)
            pes = np.arange(self.schedule.number_words).clip(max=len(each.channels) - 1)
            channels = each.channels.start + pes
            bias = numbers.bias[channels] - routine.code_offsets[channels] + shortfall[pes]
            to_code = np.full_like(bias, 0 if routine.gives_scores else -routine.clipped_range.low)
            columns.append([bias, numbers.multiplier[channels], numbers.shift[channels], to_code])
        return Rescale(self.rescaler, *np.hstack(columns), in_stages=True)

    @cached_property
    def numbers(self) -> Records:
        counts = [len(each.channels) * each.routine.gives_scores for each in self.schedule.passes]
        is_score = np.arange(self.schedule.number_words) < np.c_[counts]
        return Records(self.rescale.fields | {"is_score": Field.of(is_score.ravel())})

    # The tables

    @cached_property
    def table_numbers(self) -> dict[tuple[int, ...], int]:
        tables = dict.fromkeys(filter(None, map(self._table_codes, self.schedule.array.routines)))
        return {table: number for number, table in enumerate(tables)}

    @property
    def table_index_bits(self) -> int:
        return (max(map(len, self.table_numbers)) - 1).bit_length()

    @cached_property
    def table_rom(self) -> Bits | None:
        """It is addressed by a code, and above that by the table's number."""
        if not self.table_numbers:
            return None
        entries = np.concatenate([np.resize(table, 1 << self.table_index_bits) for table in self.table_numbers])
        return to_bits(entries, max(1, int(entries.max()).bit_length()))

    def _table_codes(self, routine: Routine) -> tuple[int, ...]:
        return () if routine.table is None else tuple((routine.table - routine.result_range.low).tolist())


def _outside(offset: int, stride: int, extent: int, outputs: int) -> tuple[int, int]:
    """For how many of the first and of the last outputs `output * stride + offset` lies outside the extent."""
    first_inside = math.ceil(-offset / stride)
    first_behind = math.ceil((extent - offset) / stride)
    return min(max(first_inside, 0), outputs), min(max(outputs - first_behind, 0), outputs)


def _words(bits: Bits, per_row: int = 1) -> Words:
    padded = np.pad(bits, [(0, 0), (0, per_row * WORD_BITS - bits.shape[1])])
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view("<u8")
