import csv
import sqlite3
import subprocess
import sys

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from evo_export import flow
from evo_export.core import BadInput, DoesNotFit, load_model
from evo_export.core.costs import costs
from evo_export.quant import Widths, quantised_model
from evo_export.search.journal import open_journal

SMALL = {"evaluations": 10, "max_mults": 6000}
FILES = ("ref1.pt", "ref2.pt", "ref3.pt", "front.csv", "trials.csv")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    return folder, flow.search("digits", folder, **SMALL)


def contents(folder):
    return [(folder / name).read_bytes() for name in FILES]


def test_a_finished_search_is_kept_and_not_replaced_by_another(finished):
    folder, first = finished
    rows = list(csv.DictReader((folder / "front.csv").open()))
    assert first["evaluations"] == 10 and all(int(row["mults"]) <= 6000 for row in rows)
    assert load_model(first["ref1"]["model"]).origin.validated > 0.95
    reported = (folder / "report.html").stat().st_mtime_ns
    assert flow.search("digits", folder, **SMALL, board="ulx3s-85f") == first
    assert (folder / "report.html").stat().st_mtime_ns == reported
    with pytest.raises(BadInput, match="different --seed"):
        flow.search("digits", folder, **SMALL, seed=1)
    with pytest.raises(DoesNotFit, match="ref1 does not fit"):
        flow.search("digits", folder, **SMALL, board="icebreaker", rate=600_000)


def test_after_a_kill_the_same_command_carries_on_to_the_same_files(finished, tmp_path):
    script = (
        "import os, sys; from evo_export import flow\n"
        "def progress(step, done=None):\n"
        "    if 'semi' in step: print(flush=True); sys.stdin.read()\n"
        f"flow.search('digits', sys.argv[1], progress=progress, **{SMALL})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        with pytest.raises(BadInput, match="another search is running"):
            flow.search("digits", tmp_path, **SMALL)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 20)[1])
    with pytest.raises(BadInput, match="a stopped search with a different --max-mults"):
        flow.search("digits", tmp_path, evaluations=10)
    steps = []
    flow.search("digits", tmp_path, progress=lambda step, done=None: steps.append(step), **SMALL)
    assert contents(tmp_path) == contents(finished[0]) and not (tmp_path / "search.journal").exists()
    assert not [step for step in steps if "Trying" in step]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_files(finished, tmp_path):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster, Client(cluster) as client:
        killed = []

        def kill_a_busy_worker(step, done=None):
            busy = [address for address, tasks in client.processing().items() if tasks]
            if "finalists" in step and busy and not killed:
                killed.append(next(nanny.pid for nanny in cluster.workers.values() if nanny.worker_address == busy[0]))
                psutil.Process(killed[0]).kill()

        flow.search("digits", tmp_path, scheduler=cluster.scheduler_address, progress=kill_a_busy_worker, **SMALL)
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert killed and contents(tmp_path) == contents(finished[0])
    assert "evo-export" not in str(plugins)


@pytest.mark.slow
def test_the_user_s_own_net_gets_cheaper_from_its_weights(trained, digits, tmp_path):
    own = quantised_model(trained, digits, 0)
    found = flow.search("digits", tmp_path, model=own, evaluations=4)
    assert found["ref1"]["validation_accuracy"] >= own.origin.validated - 0.01
    assert found["ref3"]["mults"] < 0.7 * costs(trained.graph).mults and found["ref3"]["validation_accuracy"] > 0.9
    names = [layer.name for layer in load_model(found["ref3"]["model"]).network.graph.layers]
    assert names == [layer.name for layer in trained.graph.layers]


def test_at_a_rate_the_widths_evolve_and_the_front_is_accuracy_against_rate(tmp_path):
    found = flow.search("digits", tmp_path, evaluations=4, board="icebreaker", rate=100_000)
    for name in ("ref1", "ref2", "ref3"):
        assert flow.info(found[name]["model"], board="icebreaker", rate=100_000)["plan"]["images_per_s"] >= 100_000
    finalists, trials = (list(csv.DictReader((tmp_path / name).open())) for name in ("front.csv", "trials.csv"))
    assert len({row["bits"] for row in trials}) > 1 and all(int(row["images_per_s"]) >= 100_000 for row in finalists)
    best = next(row for row in finalists if "ref1" in row["model"])
    model = load_model(found["ref1"]["model"])
    assert best["bits"] == str(Widths.of_network(model.network)) != "C8F4" and model.origin.validated > 0.9
    assert "samples a second on the board" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_few_unbalanced_examples_sorted_by_class_that_a_mirror_would_swap(tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [150, 40, 20])
    images = rng.integers(0, 90, (len(labels), 20, 45, 3), np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[6:14, [6, 35, 20][label] + rng.integers(3) + np.arange(3)] += 120
    np.savez(tmp_path / "bars.npz", x_train=images, y_train=labels)
    found = flow.search(tmp_path / "bars.npz", tmp_path / "out", evaluations=15, max_mults=60_000)
    assert flow.evaluate(found["ref2"]["model"], tmp_path / "bars.npz")["accuracy"] > 0.97


@pytest.mark.parametrize("kind", ["text", "database"])
def test_another_file_in_the_journal_s_place_is_left_alone(tmp_path, kind):
    path = tmp_path / "search.journal"
    path.write_text("mine " * 50) if kind == "text" else sqlite3.connect(path).execute("CREATE TABLE mine (a)")
    before = path.read_bytes()
    with pytest.raises(BadInput, match="another --out"), open_journal(path):
        pass
    assert path.read_bytes() == before
