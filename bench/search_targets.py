"""Ref1's test accuracy from `search --max-mults N`, with the command's wall time and memory.

python bench/search_targets.py fashion-mnist 230000 30m [--seed N] [--out FOLDER]
"""

import argparse
import json
import tempfile
from pathlib import Path

from evo_export import flow
from measuring import EVO_EXPORT, measured

parser = argparse.ArgumentParser()
for name in ("data", "max_mults", "budget"):
    parser.add_argument(name)
parser.add_argument("--seed", default="0")
parser.add_argument("--out")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    limits = ["--max-mults", options.max_mults, "--budget", options.budget, "--seed", options.seed]
    run = measured(
        [EVO_EXPORT, "search", "--data", options.data, *limits, "--out", options.out or scratch, "--json"], Path()
    )
    found = json.loads(run.output)
    print(f"{run.seconds:.0f} s, {run.peak_bytes / 1e9:.2f} GB, {found['evaluations']} trials")
    for name in ("ref1", "ref2", "ref3"):
        test = flow.evaluate(found[name]["model"], options.data)
        print(f"{name}: {test['accuracy']:.2%} ({test['float_accuracy']:.2%} in float) at {found[name]['mults']:,}")
