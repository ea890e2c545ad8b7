"""Turns what a user passes into what the packages take, or into a clear refusal."""

import json
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import BadInput
from ..rtl.plan import Rate, require_rate

Result = dict[str, Any]
"""What a command returns, and prints under `--json`."""
Location = str | Path


def read_record(path: Path) -> Result:
    """What an earlier command noted there; empty if none did."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path} is damaged; delete it or choose another --out") from error


def seconds(budget: str | float) -> float:
    if not isinstance(budget, str):
        return budget
    parts = re.fullmatch(r"(?:([\d.]+)\s*h)?\s*(?:([\d.]+)\s*m(?:in)?)?\s*(?:([\d.]+)\s*s)?", budget.strip().lower())
    try:
        if parts and any(parts.groups()):
            return sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (3600, 60, 1), strict=True))
    except ValueError:
        pass
    raise BadInput(f"cannot use --budget {budget!r}; write a time with its unit, such as 90s, 20m or 1h30m")


def deadline_of(budget: str | float | None) -> float:
    """As a `time.monotonic()`."""
    return math.inf if budget is None else time.monotonic() + seconds(budget)


def require_epochs(fine_tune: float) -> None:
    if not 0 <= fine_tune < math.inf:
        raise BadInput("--fine-tune must be 0 or more epochs")


def parse_rate(rate: str | float | None) -> Rate:
    if isinstance(rate, str):
        try:
            return "max" if rate.lower() == "max" else parse_rate(float(rate))
        except ValueError:
            raise BadInput(f"cannot use --rate {rate!r}; give images a second, such as 10000, or max") from None
    require_rate(rate)
    return rate


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise BadInput(f"--seed must be from 0 to {2**32 - 1}")


def require_choice(text: str, choices: Sequence[str], option: str) -> str:
    if text.lower() not in choices:
        raise BadInput(f"no {option} {text!r}; choose one of {', '.join(choices)}")
    return text.lower()


def require_points(max_loss: float | None) -> None:
    if max_loss is not None and not 0 <= max_loss <= 100:
        raise BadInput("--max-loss is in points of accuracy, from 0 to 100")


def numbers(given: Sequence[float] | float | str | None, option: str) -> list[float] | None:
    if given is None:
        return None
    try:
        values = (
            np.array(re.split(r"[,\s]+", given.strip()) if isinstance(given, str) else given, float).ravel().tolist()
        )
        if values and all(map(math.isfinite, values)):
            return values
    except ValueError:
        pass
    raise BadInput(f"cannot use {option} {given!r}; give a number, or one for each channel as in 0.5,0.5,0.5")
