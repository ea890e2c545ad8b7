import subprocess
import sys

import psutil
import pytest
from evo_export.core import MissingTool, ToolFailed
from evo_export.core.system import tools
from evo_export.core.system.files import staged_folder
from evo_export.core.system.programs import Job, run_programs


def shell(tmp_path, script):
    return Job("the job", ["sh", "-c", script], tmp_path, tmp_path / "log")


def test_a_failure_shows_the_end_of_the_log(tmp_path):
    with pytest.raises(ToolFailed, match="the job failed with status 3:\nbroken"):
        run_programs(shell(tmp_path, "echo broken; exit 3"), timeout=60)


def test_a_time_limit_stops_the_children_too(tmp_path):
    with pytest.raises(ToolFailed, match="did not finish"):
        run_programs(shell(tmp_path, "sleep 600 & echo $! > child; wait"), timeout=1)
    child = int((tmp_path / "child").read_text())
    survivors = psutil.wait_procs([p for p in psutil.process_iter() if p.pid == child], timeout=3)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in survivors)


def test_an_old_verilator_counts_as_missing(tmp_path, monkeypatch):
    (tmp_path / "verilator").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools, "OWN_TOOLS", tmp_path / "ours")
    monkeypatch.setattr(tools, "find_tool", tools.find_tool.__wrapped__)
    with pytest.raises(MissingTool, match="doctor --install"):
        tools.require_tools("verilator")


def test_a_kill_stops_the_tools_and_the_next_run_clears_up(tmp_path):
    script = (
        "from pathlib import Path; from evo_export.core.system import files, programs\n"
        "with files.staged_folder(Path('out'), 'rtl'):\n"
        "    command = ['sh', '-c', 'sleep 600 & echo $! > child; sleep 1; kill -KILL $PPID; wait']\n"
        "    programs.run_programs(programs.Job('it', command, Path(), Path('log')), timeout=600)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    child = int((tmp_path / "child").read_text())
    survivors = psutil.wait_procs([p for p in psutil.process_iter() if p.pid == child], timeout=5)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in survivors)
    with staged_folder(tmp_path / "out", "rtl") as outer, staged_folder(tmp_path / "out", "hls"):
        (outer / "a").touch()
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".evo-export.json", "a"]
