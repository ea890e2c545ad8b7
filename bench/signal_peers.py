"""A random forest and MiniRocket, with their default settings, on sets from sktime's wheel.

pip download --no-deps --dest wheels sktime "scikit-base<1.3"
python bench/signal_peers.py wheels OSULeaf GunPoint [--seed 0]

sktime asks for an older scikit-learn than ours, so it is unpacked for the run and not installed.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from signal_sets import archive_set
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

parser = argparse.ArgumentParser()
parser.add_argument("wheels", type=Path)
parser.add_argument("names", nargs="+")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
(sktime,) = options.wheels.glob("sktime-*.whl")

with tempfile.TemporaryDirectory() as unpacked:
    for wheel in options.wheels.glob("*.whl"):
        with ZipFile(wheel) as archive:
            archive.extractall(unpacked)
    sys.path.append(unpacked)
    from sktime.transformations.rocket import MiniRocketMultivariate

    for name in options.names:
        arrays = archive_set(sktime, name)
        train, test = (x.reshape(len(x), -1, x.shape[-1]) for x in (arrays["x_train"], arrays["x_test"]))
        forest = RandomForestClassifier(random_state=options.seed).fit(train.reshape(len(train), -1), arrays["y_train"])
        of_forest = forest.score(test.reshape(len(test), -1), arrays["y_test"])

        rocket = MiniRocketMultivariate(random_state=options.seed).fit(train)
        ridge = make_pipeline(StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10)))
        ridge.fit(rocket.transform(train), arrays["y_train"])
        of_rocket = ridge.score(rocket.transform(test), arrays["y_test"])
        print(f"{name} {train.shape}: random forest {of_forest:.2%}, MiniRocket {of_rocket:.2%}", flush=True)
