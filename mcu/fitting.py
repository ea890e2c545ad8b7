"""Writes and checks a library until what it really takes is within the processor's limits."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ..core.encoding import Codes
from ..core.errors import DoesNotFit
from ..core.network import Network
from ..core.sound import Samples
from ..targets.processors import Processor
from .check import Measured, check_library
from .planner import STACK_BYTES, CodePlan, MemoryKind, plan, too_large
from .project import Library

# The flash is predicted too high by up to this much.
_FLASH_DOUBT_SHARE = 0.1
_FLASH_DOUBT_BYTES = 1500


def first_plan(network: Network, limits: Processor) -> CodePlan:
    """Like `plan`, but a narrow miss of a limit still gets a plan, so that a measurement decides."""
    most = {
        "ram_bytes": limits.ram_bytes + STACK_BYTES,
        "flash_bytes": limits.flash_bytes * (1 + _FLASH_DOUBT_SHARE) + _FLASH_DOUBT_BYTES,
    }
    room = limits
    while True:
        try:
            return plan(network, room)
        except DoesNotFit as refusal:
            needs = {key: refusal.details[key] for key in most if key in refusal.details}
            if not needs or any(size > most[key] for key, size in needs.items()):
                return plan(network, limits)  # refuses, with the user's own limits
            room = replace(room, **needs)


def fitted_library(
    first: CodePlan,
    limits: Processor,
    write: Callable[[CodePlan], Library],
    codes: Codes,
    sounds: Samples | None = None,
) -> tuple[Library, Measured]:
    """A plan only predicts the stack and the size of the code. Where they turn out larger, a smaller plan is tried."""
    library = write(first)
    while True:
        measured = check_library(library, codes, limits, sounds=sounds)
        assert measured
        if measured.ram_bytes > limits.ram_bytes:
            memory, size, limit = "ram", measured.ram_bytes, limits.ram_bytes
        elif measured.flash_bytes > limits.flash_bytes:
            memory, size, limit = "flash", measured.flash_bytes, limits.flash_bytes
        else:
            return library, measured
        smaller = _smaller_plan(library, memory, size - limit)
        if not smaller:
            raise too_large(library.plan, limits, memory, size)
        library = write(smaller)


def _smaller_plan(library: Library, memory: MemoryKind, excess: int) -> CodePlan | None:
    """One that is predicted to save `excess` bytes, or else the smallest, whose prediction may be less far out."""
    key = f"{memory}_bytes"
    predicted = getattr(library.plan, key)

    def within(limit: int) -> CodePlan:
        return plan(library.network, replace(library.plan.processor, **{key: limit}))

    try:
        return within(predicted - excess)
    except DoesNotFit as refusal:
        least = refusal.details.get(key, predicted)
    with suppress(DoesNotFit):
        return within(least) if least < predicted else None
    return None
