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


def measured(arguments: Sequence[str | Path], folder: Path, quiet: bool = False) -> Measured:
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.monotonic(), 0
        process = psutil.Popen(arguments, cwd=folder, stdout=output, stderr=subprocess.DEVNULL if quiet else None)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
                process.wait(min(0.5, 0.02 + (time.monotonic() - began) / 50))
        seconds = time.monotonic() - began
        output.seek(0)
        if process.returncode:
            raise RuntimeError(f"{arguments} failed: {output.read()}")
        return Measured(output.read(), seconds, peak)


def accuracy(scores: NDArray[Any], labels: NDArray[Any]) -> float:
    return float((scores.argmax(axis=1) == labels).mean())
