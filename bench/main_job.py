"""Runs any evo-export command, and adds its wall time and the peak memory of all its processes together."""

import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def main() -> None:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([Path(sys.executable).parent / "evo-export", *sys.argv[1:]])
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.5)
    print(f"{time.monotonic() - started:.0f} s, {peak / 1e9:.2f} GB at the peak", file=sys.stderr)
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
