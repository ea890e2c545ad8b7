"""Runs any evo-export command, and adds its wall time and the peak memory of all its processes together."""

import sys
from pathlib import Path

from measuring import EVO_EXPORT, measured

run = measured([EVO_EXPORT, *sys.argv[1:]], Path())
print(f"{run.output}{run.seconds:.0f} s, {run.peak_bytes / 1e9:.2f} GB at the peak")
