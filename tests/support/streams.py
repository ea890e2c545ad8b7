"""Drives an Amaranth block's `i` and `o` streams, stalling both from a seed."""

import random

import numpy as np
from amaranth.sim import Simulator


def to_beats(maps, lanes):
    """Spare lanes get a value that would show if a block used them."""
    pixels = maps.reshape(-1, maps.shape[-1])
    return np.pad(pixels, [(0, 0), (0, -pixels.shape[1] % lanes)], constant_values=3).reshape(-1, lanes).tolist()


def run_block(block, maps, expected, *, stalls=0.4, seed=0):
    """Returns the output in the shape of `expected`, and the cycle of each beat."""
    lanes_in, lanes_out = (port.payload.shape().length for port in (block.i, block.o))
    rng, beats, cycles = random.Random(seed), [], []
    wanted = len(to_beats(expected, lanes_out))

    async def source(ctx):
        for beat in to_beats(maps, lanes_in):
            while rng.random() < stalls:
                await ctx.tick()
            ctx.set(block.i.payload, beat)
            ctx.set(block.i.valid, 1)
            while not (await ctx.tick().sample(block.i.ready))[-1]:
                pass
            ctx.set(block.i.valid, 0)

    async def sink(ctx):
        for cycle in range(200_000):
            ctx.set(block.o.ready, rng.random() >= stalls and not (stalls and cycle // 150 % 3 == 1))
            *_, fired, payload = await ctx.tick().sample(block.o.valid & block.o.ready, block.o.payload)
            if fired:
                beats.append(list(payload))
                cycles.append(cycle)
            if len(beats) == wanted:
                return
        raise AssertionError(f"only {len(beats)} of {wanted} beats came")

    simulator = Simulator(block)
    simulator.add_clock(1e-6, if_exists=True)
    simulator.add_testbench(source, background=True)
    simulator.add_testbench(sink)
    simulator.run()
    channels = expected.shape[-1]
    return np.array(beats).reshape(expected.size // channels, -1)[:, :channels].reshape(expected.shape), cycles
