"""Each folder imports only from those before it, and all of them are installed."""

import ast
import tomllib
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
ORDER = "core targets data train quant importer export rtl hls sim fpga search report flow cli".split()  # noqa: SIM905


def imported_folders(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("evo_export."))


def imports_from_later_folders(source, package):
    own = ORDER.index(package.split(".")[1])
    return [folder for folder in imported_folders(source, package) if ORDER.index(folder) > own]


def package_of(path):
    return ".".join(["evo_export", *path.relative_to(ROOT).parent.parts])


def sources():
    return [path for folder in ORDER for path in (ROOT / folder).rglob("*.py") if path.parent.name != "templates"]


def test_each_folder_imports_only_from_those_before_it():
    found = {path: imports_from_later_folders(path.read_text(), package_of(path)) for path in sources()}
    assert len(found) > 100
    assert not {path: folders for path, folders in found.items() if folders}


def test_an_import_against_the_order_is_noticed_however_it_is_spelt():
    for line in ("from ..train import fit", "def f():\n  from .. import train", "import evo_export.train.loop"):
        assert imports_from_later_folders(line, "evo_export.data") == ["train"]


def test_every_package_is_in_the_order_and_in_the_wheel():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == set(map(package_of, sources()))
