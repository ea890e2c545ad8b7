"""Joins the front's blocks, inside the module of whichever bus wraps the core."""

import math
from typing import Any

from amaranth.hdl import Module, ResetInserter, Value
from amaranth.lib import wiring

from ...core.graph import INPUT
from ..blocks.logic import beats, delay
from ..blocks.streams import WidthConverter
from ..plan import Plan
from ..plan.front import LUTS_PER_BRAM, Front, scaling_lines
from ..plan.memories import Memories
from ..plan.stages import WidthConversion
from .log_mel import LogMelBank
from .scaler import Scaler
from .windows import SlidingWindows


def build_front(m: Module, plan: Plan, samples: Any, reset: Value) -> Any:
    """Returns the first layer's stream, which without a front is `samples`. `reset` comes from `stretch_reset`."""
    front = Front.of(plan.network)
    if not front:
        return samples
    stream = front.stream
    shape = plan.network.graph.input_shape
    codes = plan.network.ranges[INPUT]
    lanes = plan.lanes[INPUT]
    memories = Memories(plan.board.family, LUTS_PER_BRAM)
    blocks: dict[str, Any] = {}
    if sizes := front.log_mel:
        # A frame leaves the ring long before the next sample comes, so it needs no spare room.
        blocks["frames"] = SlidingWindows(beats(stream.values, 1), sizes.frame_length, sizes.frame_step, memories)
        blocks["log_mel"] = LogMelBank(sizes, memories)
    elif encoding := front.scaled:
        blocks["scaler"] = Scaler(scaling_lines(encoding, stream), stream.values, codes)
    blocks["gather"] = WidthConverter(codes, WidthConversion(shape.channels, 1, lanes))
    pixel_beats = math.ceil(shape.channels / lanes)
    window = shape.pixels * pixel_beats
    hop = front.pixels_per_hop * pixel_beats
    # With room for one more hop, new codes never wait for a network that keeps up.
    blocks["windows"] = SlidingWindows(beats(codes, lanes), window, hop, memories, spare=min(hop, window))

    reset = delay(m, reset)
    for name, block in blocks.items():
        m.submodules[f"front_{name}"] = ResetInserter(reset)(block)
        wiring.connect(m, samples, block.i)
        samples = block.o
    return samples
