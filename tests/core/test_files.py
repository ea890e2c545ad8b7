import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from evo_export.core import BadInput
from evo_export.core.system.files import scratch_folder, staged_file, staged_folder, written_files


def write(folder, project, **files):
    with staged_folder(folder, project) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".evo-export.json"}


def test_a_new_export_replaces_our_last_one_and_nothing_else(tmp_path):
    write(tmp_path, "model", model="m")
    write(tmp_path, "rtl", old="1", kept="1")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "rtl", kept="2")
    assert contents(tmp_path) == {"model": "m", "kept": "2", "notes": "mine"}
    assert written_files(tmp_path, "model") == [tmp_path / "model"]
    assert written_files(tmp_path, "rtl") == [tmp_path / "kept"]
    with pytest.raises(BadInput, match=r"other output \(model\)"):
        write(tmp_path, "onnx", model="no longer a model")


@pytest.mark.parametrize("ours_first", [False, True])
def test_a_users_file_or_edit_is_never_overwritten(tmp_path, ours_first):
    if ours_first:
        write(tmp_path, "rtl", b="ours")
    (tmp_path / "b").write_text("mine")
    with pytest.raises(BadInput, match="not as evo-export wrote it"):
        write(tmp_path, "rtl", a="new", b="new")
    assert contents(tmp_path) == {"b": "mine"}


def test_a_failure_leaves_the_old_file(tmp_path):
    write(tmp_path, "model", a="old")
    with pytest.raises(KeyboardInterrupt), staged_file(tmp_path / "a", "model") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}


def test_a_file_where_the_folder_should_be_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(BadInput, match="cannot write"):
        write(tmp_path / "out", "rtl", a="new")


def test_ctrl_c_between_two_renames_leaves_no_mix_of_old_and_new(tmp_path, monkeypatch):
    write(tmp_path, "rtl", a="old", b="old")
    replace, calls = Path.replace, iter(range(9))

    def interrupted(path, target):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "rtl", a="new", b="new")
    assert contents(tmp_path) == {"a": "new", "b": "new"}


def test_a_scratch_folder_is_cleared_only_when_nobody_holds_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = "import os; from evo_export.core.system.files import scratch_folder\nwith scratch_folder(): os._exit(0)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True)
    (left,) = tmp_path.iterdir()
    with scratch_folder() as held, scratch_folder():
        assert held.exists() and not left.exists()
    assert not list(tmp_path.iterdir())
