"""The CPU time and memory that loading a large table takes, from the file to the split and scaled dataset."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

KINDS = ("numbers", "mixed")
_COLUMNS = 20


def write_table(path: Path, rows: int, kind: str) -> None:
    """A mixed table has a timestamp, two text columns and empty cells, with semicolons and decimal commas."""
    import pandas

    rng = np.random.default_rng(0)
    table = pandas.DataFrame(rng.normal(size=(rows, _COLUMNS - 1)).round(6)).add_prefix("f")
    if kind == "mixed":
        table = table.mask(rng.random(table.shape) < 0.01)
        table["f0"] = pandas.date_range("2026-01-01", periods=rows, freq="s")
        table["f1"] = rng.choice(["north", "east", "south", "west"], rows)
        table["f2"] = rng.choice(["on", "off"], rows)
    table["label"] = rng.choice(["ash", "birch", "oak"], rows)
    table.to_csv(path, index=False, **({"sep": ";", "decimal": ","} if kind == "mixed" else {}))


def measure(path: Path) -> None:
    started = time.process_time()
    from evo_export.data import load_dataset

    read = load_dataset(path).read
    seconds = time.process_time() - started
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{path.stem}: {read.samples:,} rows, {read.size} inputs, {seconds:.1f} CPU seconds, {gigabytes:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--file", type=Path, help="Measure this table in place of made-up ones.")
    options = parser.parse_args()
    if options.file:
        measure(options.file)
        return
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, f"{kind}.csv"), options.rows, kind)
            # A process of its own keeps the writing out of the figures.
            subprocess.run([sys.executable, __file__, "--file", path], check=True)


if __name__ == "__main__":
    main()
