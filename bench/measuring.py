"""Runs a program, and measures it together with its children."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from numpy.typing import NDArray

EVO_EXPORT = Path(sys.executable).parent / "evo-export"


class Measured(NamedTuple):
    output: str
    seconds: float
    peak_bytes: int
    """Resident, summed over the processes, so that shared libraries count once for each."""
    peak_proportional_bytes: int
    """The proportional set size at that peak. It divides a shared page among all processes that have it."""


def measured(arguments: Sequence[str | Path], folder: Path, quiet: bool = False) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        began = time.monotonic()
        resident = proportional = 0
        process = psutil.Popen(arguments, cwd=folder, stdout=output, stderr=subprocess.DEVNULL if quiet else None)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                if (now := sum(each.memory_info().rss for each in family)) > resident:
                    resident = now
                    # This walks every page, which at each poll would take time from the program.
                    proportional = max(proportional, sum(each.memory_full_info().pss for each in family))
                process.wait(min(0.5, 0.02 + (time.monotonic() - began) / 50))
        seconds = time.monotonic() - began
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{arguments} failed: {output.read()}")
        return Measured(output.read(), seconds, resident, proportional)


def accuracy(scores: NDArray[Any], labels: NDArray[Any]) -> float:
    return float((scores.argmax(axis=1) == labels).mean())
