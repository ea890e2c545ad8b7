"""What a search records for each task, and what it makes of an earlier release's journal."""

import csv
import io
import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from evo_export.core import BadInput, Shape
from evo_export.core.tasks import METRICS
from evo_export.core.tasks.metrics import RMSE
from evo_export.search import Findings, history, trials_csv
from evo_export.search.findings import Baseline, Candidate
from evo_export.search.journal import Evaluation, open_journal
from evo_export.search.spaces import Limits, OpenSpace

SPACE = OpenSpace(Shape(1, 1, 8), 1, Limits())


def result_of(metric, figures):
    """It has a trial for each of the figures, at rising costs. Empty figures stand for a failure."""
    trials = []
    for number, each in enumerate(figures):
        genome = SPACE.random(np.random.default_rng(0), 1000 * (number + 1))
        evaluation = Evaluation("trial", number, genome, 0.5 if each else math.inf, each)
        trials.append(Candidate(SPACE.design(genome), evaluation, SPACE.cost(genome)))
    baseline = Baseline("leaf-mlp", trials[0].graph)
    return Findings(metric=metric, trials=trials, semi_finalists=[], finalists=[], references={}, baseline=baseline)


def columns(result):
    rows = list(csv.DictReader(io.StringIO(trials_csv(result))))
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_a_small_error_keeps_its_digits_and_a_failure_is_not_on_the_front():
    result = result_of(RMSE, [{}, {"rmse": 3.2109e-6}, {"rmse": 4e-6}, {"rmse": 1e-6}])
    table = columns(result)
    assert table["validation_rmse"] == ["", "3.2109e-06", "4e-06", "1e-06"]
    assert table["on_front"] == ["False", "True", "False", "True"]
    assert json.loads(json.dumps(history(result), allow_nan=False))["metric"] == "rmse"


@pytest.mark.parametrize(
    ("key", "shown", "on_front"),
    [("accuracy", ["accuracy"], "True"), ("balanced_accuracy", ["accuracy", "balanced_accuracy"], "False")],
)
def test_a_classifier_s_accuracy_stays_plain_whatever_it_is_chosen_by(key, shown, on_front):
    figures = [{"accuracy": 0.95, "balanced_accuracy": 0.9}, {"accuracy": 0.98, "balanced_accuracy": 0.5}]
    table = columns(result_of(METRICS[key], figures))
    assert [name for name in table if name.startswith("validation_")] == [f"validation_{n}" for n in (*shown, "loss")]
    assert table["validation_accuracy"] == ["0.95", "0.98"] and table["on_front"] == ["True", on_front]


def test_a_search_that_release_0_4_began_is_refused_and_left_as_it_was(tmp_path):
    path = tmp_path / "search.journal"
    facts = {"round": "trial", "number": 0, "genome": [[], [8]], "loss": 0.4, "accuracy": 0.9, "epochs": 4}
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.execute(f"PRAGMA application_id = {int.from_bytes(b'EvoX')}")
        old.execute("CREATE TABLE settings AS SELECT '{}' AS facts")
        old.execute("CREATE TABLE evaluations AS SELECT ? AS facts, NULL AS model, NULL AS scores", [json.dumps(facts)])
    before = path.read_bytes()
    with pytest.raises(BadInput, match=r"another release.*delete search\.journal"), open_journal(path):
        pass
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]
