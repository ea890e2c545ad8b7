"""Ref1's test figure from `search` on signals, with the command's wall time and memory, for each seed.

python bench/signals.py digits fsdd.npz [--seeds 0 1 2] [--budget 3m] [--out FOLDER]
python bench/signals.py heartbeats mitbih.npz
python bench/signals.py OSULeaf sktime.whl

Any other set of equal lengths in sktime's wheel runs with no limit on its size. `--spare-test` leaves the test part
unread and tests on a share of the training part, for work on the method.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from evo_export import flow
from measuring import EVO_EXPORT, measured
from signal_sets import archive_set, beats_by_patient, without_test_part, write_spoken_digits


class Case(NamedTuple):
    budget: str = "1m"
    max_mults: int | None = None
    figure: str = "accuracy"


CASES = {
    "digits": Case("3m", 28_000),
    "heartbeats": Case("3m", 68_000, "balanced_accuracy"),
    "OSULeaf": Case("2m", 263_000),
}


def written(name: str, file: Path, folder: Path, spares_test: bool) -> Path:
    if name == "digits":
        write_spoken_digits(file, folder / "spoken-digits", spares_test)
        return folder / "spoken-digits"
    arrays = beats_by_patient(file) if name == "heartbeats" else archive_set(file, name)
    np.savez(folder / f"{name}.npz", **without_test_part(arrays) if spares_test else arrays)
    return folder / f"{name}.npz"


parser = argparse.ArgumentParser()
parser.add_argument("case")
parser.add_argument("file", type=Path)
parser.add_argument("--seeds", nargs="+", default=["0"])
parser.add_argument("--budget")
parser.add_argument("--out", type=Path, help="keeps the data and the run folders")
parser.add_argument("--spare-test", action="store_true")
options = parser.parse_args()
case = CASES.get(options.case, Case())
limits = ["--budget", options.budget or case.budget, *(["--max-mults", str(case.max_mults)] if case.max_mults else [])]

figures = []
with tempfile.TemporaryDirectory() as scratch:
    folder = options.out or Path(scratch)
    folder.mkdir(parents=True, exist_ok=True)
    data = written(options.case, options.file, folder, options.spare_test)
    for seed in options.seeds:
        out = folder / f"{options.case}-{seed}"
        run = measured([EVO_EXPORT, "search", "--data", data, *limits, "--seed", seed, "--out", out, "--json"], Path())
        found = json.loads(run.output)
        memory = f"{run.peak_bytes / 1e9:.2f} GB resident, {run.peak_proportional_bytes / 1e9:.2f} GB proportional"
        print(f"seed {seed}: {run.seconds:.0f} s, {memory}, {found['evaluations']} trials")
        tests = {name: flow.evaluate(found[name]["model"], data) for name in ("ref1", "ref2")}
        for name, test in tests.items():
            in_float = test[f"float_{case.figure}"]
            print(
                f"  {name}: {test[case.figure]:.2%} ({in_float:.2%} in float) at {found[name]['mults']:,}", flush=True
            )
        figures.append(tests["ref1"][case.figure])
print(f"mean of ref1: {statistics.mean(figures):.2%}")
