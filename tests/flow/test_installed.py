"""The main job, from a wheel installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_from_the_digits_to_a_checked_bitstream(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site packages"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__"))
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run(install, check=True)
    shutil.rmtree(source)
    script = (
        "import sys, evo_export.cli as cli; assert cli.__file__.startswith(sys.argv.pop(1)), cli.__file__; cli.main()"
    )
    line = ["run", "--data", "digits", "--out", "some folder", "--evaluations", "6", "--max-mults", "9000", "--json"]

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
    files = [path for path in (tmp_path / "some folder").rglob("*") if path.is_file()]
    assert {"ref1.pt", "ref2.pt", "ref3.pt", "front.csv", "ref2.onnx", "evo_core.v"} <= {path.name for path in files}
    assert not [path for path in files if bytes(tmp_path) in path.read_bytes()]

    (tmp_path / "some folder" / "ref2.onnx").unlink()
    again, log = run()
    assert again["bitstream"] == built and "ONNX" in log and "Trying" not in log and "Verilog" not in log
