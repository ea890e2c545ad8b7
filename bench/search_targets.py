"""Ref1's test accuracy from `search`, with the command's wall time and memory, for each seed and as their mean.

python bench/search_targets.py fashion-mnist 30m --max-mults 115000 --seeds 1 2 3 [--out FOLDER]
python bench/search_targets.py cifar10 60m --board ulx3s-85f --rate 60000 --seeds 1

With a rate, Ref1 is then placed and routed, which is not counted in the time.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from evo_export import flow
from measuring import EVO_EXPORT, measured

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("budget")
for name in ("--max-mults", "--board", "--rate", "--out"):
    parser.add_argument(name)
parser.add_argument("--seeds", nargs="+", default=["0"])
options = parser.parse_args()
given = {"--max-mults": options.max_mults, "--board": options.board, "--rate": options.rate, "--budget": options.budget}
limits = [word for option in given.items() if option[1] for word in option]

accuracies = []
with tempfile.TemporaryDirectory() as scratch:
    for seed in options.seeds:
        out = Path(options.out or scratch, f"seed-{seed}")
        command = [EVO_EXPORT, "search", "--data", options.data, *limits, "--seed", seed, "--out", out, "--json"]
        run = measured(command, Path())
        found = json.loads(run.output)
        print(f"seed {seed}: {run.seconds:.0f} s, {run.peak_bytes / 1e9:.2f} GB, {found['evaluations']} trials")
        tests = {name: flow.evaluate(found[name]["model"], options.data) for name in ("ref1", "ref2", "ref3")}
        for name, test in tests.items():
            print(f"{name}: {test['accuracy']:.2%} ({test['float_accuracy']:.2%} in float) at {found[name]['mults']:,}")
        accuracies.append(tests["ref1"]["accuracy"])
        if options.rate:
            built = flow.bitstream(found["ref1"]["model"], out / "bitstream", board=options.board, rate=options.rate)
            print(f"ref1 routed: {built['images_per_s']:,.0f} images a second at {built['clock_mhz']} MHz", flush=True)
print(f"mean of ref1: {statistics.mean(accuracies):.2%}")
