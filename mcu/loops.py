"""The one description of a kernel's loops, which every processor's code, its weights and its cost are made from.

A kernel is a series of steps. Each reads some values at an offset in the band, and the next weights.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple


class KernelAxis(NamedTuple):
    length: int
    pitch: int
    """The distance in the band from one step to the next."""


class UnrolledRun(NamedTuple):
    """Steps that are written out one after the other. Their weights start a new word."""

    offsets: tuple[int, ...]
    advance: int
    """How far the pointer into the band then moves."""


class KernelLoop(NamedTuple):
    times: int
    body: Nest
    advance: int
    """How far the pointer into the band moves after the last time."""


Nest = tuple[UnrolledRun | KernelLoop, ...]


class Tally(NamedTuple):
    """What a nest does when it runs once, and how much of it is written out."""

    steps: int
    iterations: int
    runs: tuple[tuple[int, int], ...]
    """For each run in the code, its steps and how often it is passed."""


def merged(axes: list[KernelAxis]) -> tuple[KernelAxis, ...]:
    """Joins each axis to the one inside it where it only continues that. The last axis has a pitch of 1."""
    result = [KernelAxis(1, 1)]
    for axis in reversed(axes):
        inner = result[0]
        if axis.pitch == inner.length * inner.pitch:
            result[0] = KernelAxis(axis.length * inner.length, inner.pitch)
        elif axis.length > 1:
            result.insert(0, axis)
    return tuple(result)


def nest(axes: tuple[KernelAxis, ...], most_steps: int, reach: int, advance: int = 0) -> Nest:
    """No run has more than `most_steps`, or an offset above `reach`. In all, the pointer moves by `advance`."""
    (length, pitch), inner = axes[0], axes[1:]
    inner_steps = math.prod(axis.length for axis in inner)
    inner_reach = sum((axis.length - 1) * axis.pitch for axis in inner)
    if inner_steps > most_steps or inner_reach > reach:
        return (KernelLoop(length, nest(inner, most_steps, reach, pitch), advance - length * pitch),)

    def run(count: int, then: int) -> UnrolledRun:
        places = (range(0, axis.length * axis.pitch, axis.pitch) for axis in (KernelAxis(count, pitch), *inner))
        return UnrolledRun(tuple(map(sum, product(*places))), then)

    most = min(length, most_steps // inner_steps, (reach - inner_reach) // pitch + 1)
    if most == length:
        return (run(length, advance),)
    # A divisor of the length needs no second run for the rest.
    count = next((count for count in range(most, most // 2, -1) if length % count == 0), most)
    times, rest = divmod(length, count)
    body = run(count, count * pitch)
    left = advance - times * count * pitch
    if not rest:
        return (KernelLoop(times, (body,), left),)
    return (KernelLoop(times, (body,), 0) if times > 1 else body, run(rest, left))


def passed_runs(nodes: Nest) -> Iterator[UnrolledRun]:
    """The runs in the order in which the code passes them, which is the order of the weights."""
    for node in nodes:
        if isinstance(node, UnrolledRun):
            yield node
        else:
            yield from list(passed_runs(node.body)) * node.times


@lru_cache(1 << 14)
def tally(axes: tuple[KernelAxis, ...], most_steps: int, reach: int) -> Tally:
    runs = []
    iterations = 0
    pending = [(nest(axes, most_steps, reach), 1)]
    for nodes, times in pending:
        for node in nodes:
            if isinstance(node, UnrolledRun):
                runs.append((len(node.offsets), times))
            else:
                iterations += times * node.times
                pending.append((node.body, times * node.times))
    return Tally(math.prod(axis.length for axis in axes), iterations, tuple(runs))
