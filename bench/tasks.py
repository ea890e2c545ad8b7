"""Regression and anomaly detection as integers, each beside its usual baseline in the same run.

python bench/tasks.py concrete concrete.csv [--budget 1m] [--seeds 0 1 2 3 4]
python bench/tasks.py heartbeats mitbih.npz [--budget 3m] [--seeds 0 1 2]
python bench/tasks.py imported regression.onnx --data regression.npz
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from evo_export import flow
from measuring import EVO_EXPORT, measured
from signal_sets import beats_by_patient
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.metrics import roc_auc_score, root_mean_squared_error


def searched(arrays: dict[str, Any], task: str, budget: str, seed: int) -> dict[str, float]:
    """Prints what a search through the command line finds, and gives each reference net's figure on the test split."""
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data.npz")
        np.savez(data, **arrays)
        command = ["search", "--data", data, "--task", task, "--budget", budget, "--seed", str(seed), "--json"]
        run = measured([EVO_EXPORT, *command], Path(scratch), quiet=True)
        found = json.loads(run.output)
        memory = f"{run.peak_bytes / 1e9:.2f} GB resident, {run.peak_proportional_bytes / 1e9:.2f} GB proportional"
        print(f"seed {seed}: {run.seconds:.0f} s, {memory}")
        for name in ("ref1", "ref2"):
            test = flow.evaluate(Path(scratch, found[name]["model"]), data)
            figures[name] = test["rmse" if task == "regress" else "auc"]
            scalars = {key: round(value, 4) for key, value in test.items() if isinstance(value, float)}
            print(f"  {name} at {found[name]['mults']:,} multiplications: {scalars}", flush=True)
    return figures


def concrete(path: Path, budget: str, seed: int) -> dict[str, float]:
    """The seed also chooses the fifth of the mixes that is tested."""
    rows = np.random.RandomState(seed).permutation(np.loadtxt(path, delimiter=",", skiprows=1))
    test, train = np.split(rows, [len(rows) // 5])
    arrays = {"x_train": train[:, :-1], "y_train": train[:, -1], "x_test": test[:, :-1], "y_test": test[:, -1]}
    boosted = HistGradientBoostingRegressor(random_state=seed).fit(arrays["x_train"], arrays["y_train"])
    baseline = root_mean_squared_error(arrays["y_test"], boosted.predict(arrays["x_test"]))
    return searched(arrays, "regress", budget, seed) | {"gradient boosting": baseline}


def heartbeats(path: Path, budget: str, seed: int) -> dict[str, float]:
    """Ventricular beats among normal ones. The test patients are others than the training patients."""
    arrays = beats_by_patient(path)
    normal = arrays["x_train"][arrays["y_train"] == "N", 0]
    forest = IsolationForest(random_state=seed).fit(normal)
    baseline = roc_auc_score(arrays["y_test"] == "V", -forest.score_samples(arrays["x_test"][:, 0]))
    return searched(arrays, "anomaly", budget, seed) | {"isolation forest": float(baseline)}


def imported(model: Path, data: Path) -> None:
    session, arrays = onnxruntime.InferenceSession(model), np.load(data)
    name = session.get_inputs()[0].name
    answers = [np.ravel(session.run(None, {name: row[None]})[0]) for row in arrays["x_test"]]
    own = root_mean_squared_error(arrays["y_test"], answers)
    ours = flow.evaluate(model, data)["rmse"]
    print(f"RMSE {own:.4f} in onnxruntime and {ours:.4f} as integers, {ours / own - 1:+.2%}")


parser = argparse.ArgumentParser()
parser.add_argument("case", choices=["concrete", "heartbeats", "imported"])
parser.add_argument("file", type=Path)
parser.add_argument("--data", type=Path)
parser.add_argument("--budget")
parser.add_argument("--seeds", type=int, nargs="+")
options = parser.parse_args()

if options.case == "imported":
    imported(options.file, options.data)
else:
    case, budget, count = (concrete, "1m", 5) if options.case == "concrete" else (heartbeats, "3m", 3)
    runs = [case(options.file, options.budget or budget, seed) for seed in options.seeds or range(count)]
    for key in runs[0]:
        values = [run[key] for run in runs]
        print(f"{key}: mean {np.mean(values):.4f} of {np.round(values, 4).tolist()}")
