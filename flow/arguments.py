"""Turns an option's text into what the packages take, or into a clear refusal."""

import math
import re
import time
from contextlib import suppress

import numpy as np

from ..core.errors import BadInput
from ..rtl.plan import Rate, require_rate
from .shared_options import AnyRate, Duration, PerChannel

_DURATION = re.compile(r"(?:([\d.]+)\s*h)?\s*(?:([\d.]+)\s*m(?:in)?)?\s*(?:([\d.]+)\s*s)?")
_SECONDS_IN_UNITS = (3600, 60, 1)


def parse_budget(budget: Duration | None) -> float | None:
    """Gives seconds."""
    if not isinstance(budget, str):
        return budget
    match = _DURATION.fullmatch(budget.strip().lower())
    if match and any(match.groups()):
        with suppress(ValueError):
            return sum(float(count or 0) * unit for count, unit in zip(match.groups(), _SECONDS_IN_UNITS, strict=True))
    raise BadInput(f"cannot use --budget {budget!r}; write a time with its unit, such as 90s, 20m or 1h30m")


def deadline_of(budget: Duration | None) -> float:
    """The `time.monotonic()` at which a budget that starts now is spent."""
    seconds = parse_budget(budget)
    return math.inf if seconds is None else time.monotonic() + seconds


def parse_rate(rate: AnyRate | None) -> Rate:
    if isinstance(rate, str):
        try:
            return "max" if rate.lower() == "max" else parse_rate(float(rate))
        except ValueError:
            raise BadInput(f"cannot use --rate {rate!r}; give samples a second, such as 10000, or max") from None
    require_rate(rate)
    return rate


def rate_text(rate: Rate) -> str:
    """The rate as part of a file's name."""
    return f"{rate:.10g}" if isinstance(rate, int | float) else rate or "default"


def parse_numbers(given: PerChannel | None, option: str) -> list[float] | None:
    if given is None:
        return None
    parts = re.split(r"[,\s]+", given.strip()) if isinstance(given, str) else given
    with suppress(ValueError):
        values = np.array(parts, float).ravel().tolist()
        if values and all(map(math.isfinite, values)):
            return values
    raise BadInput(f"cannot use {option} {given!r}; give a number, or one for each channel as in 0.5,0.5,0.5")
