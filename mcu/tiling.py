"""Chooses how each layer is computed: its scheme, its tile, and how far its loops are unrolled."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

from ..core.layers import Kernel, Weighted
from ..targets.processors import Processor
from .counting import priced, step_counts, tiled_stage
from .loops import KernelAxis, merged
from .schemes import Batched, Scheme, schemes_for
from .stages import Batch, Stage, Tiling, Work, kernels_of, pixel_offsets
from .traits import Rescale, Traits

_TILES = ((1, 4), (2, 2), (4, 1), (1, 3), (3, 1), (1, 2), (2, 1), (1, 1))
_TILE_CHANNELS = (8, 4, 2, 1)
_REACH_FOR_STEPS = 256  # in values; the pixels that share a pointer leave this much, or a quarter, to a run's offsets
_ITERATION_INSTRUCTIONS = 6


class Prices(NamedTuple):
    """The instructions that a byte must save, for each sample, to be spent."""

    flash: float
    ram: float

    def of(self, stage: Stage) -> float:
        return stage.instructions + self.flash * stage.flash_bytes + self.ram * stage.band_bytes


@lru_cache(1 << 12)
def best_stage(
    work: Work, traits: Traits, add_rescale: Rescale | None, processor: Processor, prices: Prices, by_rows: bool
) -> Stage | None:
    """Gives None if no tile can take the pool. `by_rows` allows only tiles that make a single row."""
    rescales = (traits.rescale, add_rescale) if add_rescale else (traits.rescale,)
    stages = (
        tiled_stage(work, tiling, rescales, processor)
        for scheme in schemes_for(processor, traits, work.depth, work.groups, work.is_depthwise)
        for pixels in _tiles(work, by_rows)
        if (tiling := _tiling(work, scheme, pixels, processor, prices))
    )
    return min(stages, key=prices.of, default=None)


def _tiles(work: Work, by_rows: bool) -> Iterator[Kernel]:
    """A tile holds whole windows of the pool, and lies within the map."""
    height, width = work.pool_size
    most_rows = 1 if by_rows else work.output.height
    for rows, columns in _TILES:
        if (
            not (rows % height or columns % width)
            and rows <= most_rows * height
            and columns <= work.output.width * width
        ):
            yield rows, columns


def _tiling(work: Work, scheme: Scheme, pixels: Kernel, processor: Processor, prices: Prices) -> Tiling | None:
    offsets = pixel_offsets(work, pixels)
    reach = scheme.reach(processor) - max(_TILE_CHANNELS) * work.is_depthwise
    pointers = [0]
    span = 0
    for offset in offsets:
        if offset - pointers[-1] > reach - min(reach // 4, _REACH_FOR_STEPS):
            pointers.append(offset)
        span = max(span, offset - pointers[-1])
    widths = (
        channels
        for channels in _TILE_CHANNELS
        if len(offsets) * channels <= scheme.most_sums
        and _registers(scheme, len(offsets), channels) + len(pointers) <= processor.registers
    )
    if not (width := next(widths, 0)):
        return None
    places = work.output.pixels * math.prod(work.pool_size) / len(offsets)
    batches = []
    for (kernel, channels), tiles in _channel_tiles(work, width).items():
        axes, run_taps = _axes(work, kernel, scheme.taps)
        steps = math.prod(axis.length for axis in axes)
        most_steps = _unrolling(work, scheme, len(offsets), channels, places * len(tiles) * steps, processor, prices)
        is_crowded = _registers(scheme, len(offsets), channels) + len(pointers) + len(axes) > processor.registers
        batches.append(Batch(kernel, tiles, axes, run_taps, most_steps, reach - span, is_crowded))
    return Tiling(scheme, pixels, tuple(pointers), tuple(batches))


def _registers(scheme: Scheme, pixels: int, channels: int) -> int:
    """A step holds its weights or its pixels' values, whichever are fewer, and loads the others one by one."""
    slots = scheme.slots(channels)
    keeps_word = scheme.word_slots > 1 and (pixels < slots or slots % scheme.word_slots > 0)
    has_mask = scheme.is_unsigned
    loaded = 2 if pixels < slots and scheme.loads_two(channels) else 1
    weight_pointer = 1
    return (
        pixels * scheme.sum_registers(channels) + min(pixels, slots) + loaded + keeps_word + has_mask + weight_pointer
    )


def _unrolling(
    work: Work, scheme: Scheme, pixels: int, channels: int, passed_steps: float, processor: Processor, prices: Prices
) -> int:
    """A run of `n` steps has `1 / n` of the loop's overhead and `n` times the code. This gives the cheapest `n`."""
    slots = scheme.slots(channels)
    overhead = _ITERATION_INSTRUCTIONS
    if isinstance(scheme, Batched):
        overhead += processor.instructions["flush"] * pixels * slots
    step = priced(step_counts(scheme, pixels, channels, work.is_depthwise), processor)
    best = math.sqrt(overhead * passed_steps / (prices.flash * step * processor.instruction_bytes))
    # A run starts a new word of weights, so it should use up its last one.
    whole_words = scheme.word_slots // math.gcd(scheme.word_slots, slots)
    most = min(scheme.longest_run, scheme.weight_reach(processor) * scheme.word_slots // slots)
    steps = min(max(round(best), whole_words), most)
    return steps - steps % whole_words or steps


@lru_cache(1 << 8)
def _channel_tiles(work: Work, width: int) -> dict[tuple[Kernel, int], tuple[tuple[int, ...], ...]]:
    """The tiles, by their kernel's shape and their number of channels."""
    assert isinstance(work.layer, Weighted)
    kernels = kernels_of(work.layer, work.source)
    tiles = defaultdict(list)
    if work.is_depthwise:
        # Neighbouring channels are loaded together, so each such tile takes the shape that covers all of its kernels.
        for tile in batched(range(len(kernels)), width, strict=False):
            height, breadth = map(max, zip(*(kernels[channel] for channel in tile), strict=True))
            tiles[(height, breadth), len(tile)].append(tile)
    else:
        alike = defaultdict(list)
        for channel, kernel in enumerate(kernels):
            alike[kernel, channel * work.groups // len(kernels)].append(channel)
        for (kernel, _), channels in alike.items():
            for tile in batched(channels, width, strict=False):
                tiles[kernel, len(tile)].append(tile)
    return {key: tuple(each) for key, each in tiles.items()}


@lru_cache(1 << 10)
def _axes(work: Work, kernel: Kernel, taps: int) -> tuple[tuple[KernelAxis, ...], int]:
    down, across = work.dilation
    rows = KernelAxis(kernel[0], down * work.pitch)
    columns = KernelAxis(kernel[1], across * work.source.channels)
    *outer, run = merged([rows, columns, KernelAxis(work.depth, 1)])
    return (*outer, KernelAxis(-(-run.length // taps), taps)), run.length
