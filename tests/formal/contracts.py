"""What each block promises at its ports, to any neighbours that keep the handshake."""

import math
from types import SimpleNamespace

from amaranth.hdl import Array, Cat, Const, Mux, Signal
from evo_export.rtl.blocks.logic import fires
from prover import Bench

PATIENCE = 5
"""The most cycles for which a block may keep a neighbour waiting without cause."""


def past(bench, value):
    register = Signal(value.shape(), name="past")
    bench.m.d.sync += register.eq(value)
    return register


def is_brief(bench, waiting):
    """Whether `waiting` has been high for at most `PATIENCE` cycles on end."""
    cycles = Signal(range(PATIENCE + 1), name="waited")
    bench.m.d.sync += cycles.eq(Mux(waiting, cycles + 1, 0))
    return ~waiting | (cycles < PATIENCE)


def keeps_its_offer(bench, port):
    payload = port.payload.as_value()
    return ~past(bench, port.valid & ~port.ready) | (port.valid & (payload == past(bench, payload)))


def position(bench, port, channels):
    """The channels of its pixel that came before this beat, and those that this beat carries."""
    lanes = len(port.payload)
    if lanes >= channels:
        return Const(0), Const(channels)
    beats = math.ceil(channels / lanes)
    beat = Signal(range(beats), name="beat")
    with bench.m.If(fires(port)):
        bench.m.d.sync += beat.eq(Mux(beat == beats - 1, 0, beat + 1))
    return beat * lanes, Mux(beat == beats - 1, channels - (beats - 1) * lanes, lanes)


def carries(bench, source, sink, channels, capacity, tag=""):
    """Claims that `sink` gives exactly the values that `source` took, in order. Returns the number still inside.

    One value is followed through the block. The prover chooses which, so what holds for that one holds for all.
    """
    m = bench.m
    unfinished, coming = position(bench, source, channels)
    _, going = position(bench, sink, channels)
    came, went = Mux(fires(source), coming, 0), Mux(fires(sink), going, 0)
    inside = Signal(range(capacity + 1), name=f"inside{tag}")
    m.d.sync += inside.eq(inside + came - went)

    # A beat that is only offered counts as well, since a block may be no more than wires.
    bench.claim(f"no_duplicate{tag}", ~sink.valid | (going <= inside + Mux(source.valid, coming, 0)))
    bench.claim(f"no_overflow{tag}", inside + came <= capacity + went)
    bench.claim(f"no_loss{tag}", is_brief(bench, (inside > unfinished) & ~sink.valid))
    bench.claim(f"keeps_offer{tag}", keeps_its_offer(bench, sink))

    lane = bench.free(f"chosen_lane{tag}", range(len(source.payload) + 1))
    was_following = Signal(name=f"following{tag}")
    old_value = Signal(source.payload[0].shape(), name=f"value{tag}")
    old_ahead = Signal.like(inside, name=f"ahead{tag}")
    following = was_following | (lane < came)
    value = Mux(was_following, old_value, Array(source.payload)[lane])
    ahead = Mux(was_following, old_ahead, inside + lane)
    leaves = following & (ahead < went)
    m.d.sync += [was_following.eq(following & ~leaves), old_value.eq(value), old_ahead.eq(ahead - went)]
    bench.claim(f"in_order{tag}", ~leaves | (Array(sink.payload)[ahead] == value))
    bench.cover(f"passes_after_a_stall{tag}", leaves & (value != 0) & past(bench, sink.valid & ~sink.ready))
    return inside


def stream_contract(block, channels, capacity):
    """For a block with a stream `i` and one or several streams `o`. `capacity` is in values, and may be generous."""
    bench = Bench()
    m, source = bench.m, block.i
    sinks = block.o if isinstance(block.o, list) else [block.o]
    m.submodules.block = block
    m.d.comb += source.valid.eq(bench.free("valid"))
    m.d.comb += source.payload.eq(bench.free("payload", len(source.payload.as_value())))
    bench.assume(keeps_its_offer(bench, source))
    for index, sink in enumerate(sinks):
        m.d.comb += sink.ready.eq(bench.free(f"ready{index}"))
        carries(bench, source, sink, channels, capacity, tag=f"_{index}" if len(sinks) > 1 else "")
    refused = source.valid & ~source.ready
    bench.claim("no_deadlock", is_brief(bench, refused & ~Cat(sink.valid for sink in sinks).any()))
    bench.cover("takes_after_a_stall", fires(source) & past(bench, refused))
    return bench


def queue_contract(queue, depth):
    """The writer takes only credits that are available, and fills only places that it has reserved."""
    bench = Bench()
    m, room = bench.m, queue.room
    m.submodules.block = queue
    m.d.comb += [room.take.eq(bench.free("take")), queue.write.eq(bench.free("write"))]
    m.d.comb += queue.payload.eq(bench.free("payload", len(queue.payload.as_value())))
    m.d.comb += queue.o.ready.eq(bench.free("ready"))
    reserved = Signal(range(depth + 1))
    m.d.sync += reserved.eq(reserved + room.take - queue.write)
    bench.assume(~room.take | room.available)
    bench.assume(~queue.write | room.take | (reserved > 0))

    source = SimpleNamespace(valid=queue.write, ready=Const(1), payload=queue.payload)
    # A beat in an output register may have given its place back.
    inside = carries(bench, source, queue.o, channels=len(queue.payload), capacity=(depth + 3) * len(queue.payload))
    used = reserved * len(queue.payload) + inside
    bench.claim("no_spare_credit", ~room.available | (reserved < depth))
    bench.claim("no_deadlock", is_brief(bench, ~room.available & (used < depth * len(queue.payload))))
    bench.cover("fills", inside >= depth * len(queue.payload))
    bench.cover("reserves_all", reserved == depth)
    return bench


def credit_contract(make, most, start):
    """`make` adds the `Credits` to a module. The giver never lets them pass `most`, and may give several at once."""
    bench = Bench()
    m = bench.m
    credits = make(m)
    give = bench.free("give", len(credits.give))
    m.d.comb += [credits.give.eq(give), credits.take.eq(bench.free("take"))]
    balance = Signal(range(most + 1), init=start)
    m.d.sync += balance.eq(balance + give - credits.take)
    bench.assume(~credits.take | credits.available)
    bench.assume(balance + give <= most + credits.take)
    bench.claim("no_spare_credit", ~credits.available | (balance > 0))
    bench.claim("no_deadlock", is_brief(bench, (balance > 0) & ~credits.available))
    bench.cover("goes_from_none_to_all", (balance == most) & past(bench, (balance == 0) & (give > 0)))
    bench.cover("takes_the_last", credits.take & (balance == 1))
    return bench
