"""Writes and checks a library until what it really takes is within the processor's limits."""

from collections.abc import Callable

from msgspec.structs import replace

from ..core.encoding import Codes
from ..core.errors import DoesNotFit
from ..core.sound import Samples
from .check import Measured, check_library
from .planner import Plan, plan, too_large
from .project import Library


def fitted_library(
    first: Plan, write: Callable[[Plan], Library], codes: Codes, sounds: Samples | None = None
) -> tuple[Library, Measured]:
    """A plan only predicts the stack and the size of the code. Where they turn out larger, a smaller plan is tried."""
    limits = first.processor
    library = write(first)
    while True:
        measured = check_library(library, codes, limits, sounds=sounds)
        assert measured
        excess_ram = measured.ram_bytes - limits.ram_bytes
        excess_flash = measured.flash_bytes - limits.flash_bytes
        if max(excess_ram, excess_flash) <= 0:
            return library, measured
        room = library.plan.processor
        if excess_ram > 0:
            room = replace(room, ram_bytes=library.plan.ram_bytes - excess_ram)
        if excess_flash > 0:
            room = replace(room, flash_bytes=library.plan.flash_bytes - excess_flash)
        try:
            library = write(plan(library.network, room))
        except DoesNotFit:
            if excess_ram > 0:
                raise too_large(library.plan, limits, "ram", measured.ram_bytes) from None
            raise too_large(library.plan, limits, "flash", measured.flash_bytes) from None
