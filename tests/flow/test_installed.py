"""The main job, from a wheel installed outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_peers_and_the_cluster_are_no_default_dependencies():
    needed = {re.match(r"[\w-]+", line)[0] for line in requires("evo-export") if "extra" not in line}
    assert "torch" in needed and not needed & {"brevitas", "torch-pruning", "optuna", "dask", "distributed"}


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_from_the_digits_to_a_checked_bitstream(tmp_path, origin):
    source, site, pip = tmp_path / "source", tmp_path / "site packages", [sys.executable, "-m", "pip", "-q"]
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__"))
    alone = ["--no-deps", "--no-build-isolation"]
    if origin == "git":
        for line in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm all"):
            subprocess.run(["git", *line.split()], cwd=source, check=True)
    else:
        subprocess.run([*pip, "wheel", *alone, "--wheel-dir", tmp_path, source], check=True)
    package = f"git+{source.as_uri()}" if origin == "git" else next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "install", *alone, "--target", site, package], check=True)
    shutil.rmtree(source)
    script = (
        "import sys, evo_export.cli as cli; assert cli.__file__.startswith(sys.argv.pop(1)), cli.__file__; cli.main()"
    )
    line = [
        "run",
        "--data",
        "digits",
        "--out",
        "un dossier à moi",
        "--evaluations",
        "6",
        "--max-mults",
        "9000",
        "--json",
    ]

    def run():
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, "-c", script, site, *line], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    result, _ = run()
    assert result["accuracy"] > 0.93 and result["mults"] <= 9000
    checked = {step: (result[step]["images"], result[step]["mismatches"]) for step in ("onnx", "hls", "rtl")}
    assert checked == {"onnx": (359, 0), "hls": (200, 0), "rtl": (200, 0)}
    built, planned = result["bitstream"], result["rtl"]["plan"]
    assert built["fmax_mhz"] >= built["clock_mhz"] and built["images_per_s"] >= 10_000 > built["link_images_per_s"]
    assert built["dsps"] == planned["dsps"] and built["cycles_per_image"] == planned["cycles_per_image"]
    assert b"LFE5U-85F" in (tmp_path / built["bitstream"]).read_bytes()[:100]
    files = [path for path in (tmp_path / "un dossier à moi").rglob("*") if path.is_file()]
    assert {"ref1.pt", "ref2.pt", "ref3.pt", "front.csv", "ref2.onnx", "evo_core.v"} <= {path.name for path in files}
    assert (tmp_path / result["report"]).read_text().count('class="verdict passed"') == 4
    assert not [path for path in files if bytes(tmp_path) in path.read_bytes()]

    (tmp_path / "un dossier à moi" / "ref2.onnx").unlink()
    again, log = run()
    assert again["bitstream"] == built and "ONNX" in log and "Trying" not in log and "Verilog" not in log
