"""Builds a Verilator simulation, or finds the same one in a cache."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cocotb
from cocotb_tools import config

TOP = "harness"
_BUILDS_KEPT = 40
_OPTIONS = (
    *("--cc", "--exe", "--vpi", "--timing", "--prefix", "Vtop", "--top-module", TOP, "-o", TOP, "-Mdir", "."),
    *("-O3", "--x-assign", "fast", "--timescale", "1ns/1ns", "--output-split", "8000"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "-LDFLAGS", "-Lcocotb_libs -lcocotbvpi_verilator"),
)


def verilate(sources: Sequence[Path], cache: Path, waves: bool = False) -> Path:
    """The folder that holds the executable. Unless a source is C++ with a `main`, cocotb runs it."""
    verilator = os.environ.get("VERILATOR", "verilator")
    options = [*_OPTIONS, *(["--trace"] if waves else [])]
    version = subprocess.run([verilator, "--version"], check=True, capture_output=True, text=True).stdout
    key = hashlib.sha256(repr((options, version, cocotb.__version__, config.libs_dir)).encode())
    for source in sources:
        key.update(source.name.encode() + source.read_bytes())
    built = cache.absolute() / key.hexdigest()[:24]
    if (built / TOP).exists():
        built.touch()
        return built

    # Verilator's makefiles refuse a path with a space in it, so everything is named from inside one folder.
    with tempfile.TemporaryDirectory(
        prefix="evo-export-", dir="/tmp" if " " in tempfile.gettempdir() else None
    ) as scratch:
        has_main = any(source.suffix == ".cpp" for source in sources)
        inputs = sources if has_main else [*sources, config.share_dir / "lib" / "verilator" / "verilator.cpp"]
        for source in inputs:
            shutil.copy(source, scratch)
        Path(scratch, "cocotb_libs").symlink_to(config.libs_dir)
        names = [f"./{source.name}" for source in inputs if source.suffix != ".vh"]
        run([verilator, *options, *names], scratch)
        # A packaged Verilator names its packager's compiler; the system's is the one that is certain to be there.
        make = ["make", "-s", f"-j{os.cpu_count()}", "-f", "Vtop.mk", "CXX=g++", "LINK=g++", "AR=ar"]
        make += [f"PYTHON3='{sys.executable}'", "OPT_FAST=-O1", "OPT_GLOBAL=-O2"]
        make += [f"OBJCACHE={'ccache' if shutil.which('ccache') else ''}"]
        if "UNKNOWN" in version:  # the wheel on PyPI, which lacks these settings too
            make += ["CFG_CXXFLAGS_STD=-std=gnu++20", "CFG_CXXFLAGS_PCH_I=-include"]
        run(make, scratch)
        built.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(Path(scratch, TOP), built / f"{TOP}.{os.getpid()}")).replace(built / TOP)
    builds = [path.parent for path in cache.glob(f"{'[0-9a-f]' * 24}/{TOP}")]
    for old in sorted(builds, key=os.path.getmtime)[:-_BUILDS_KEPT]:
        shutil.rmtree(old, ignore_errors=True)
    return built


def run(command: list[str], folder: str) -> None:
    if subprocess.run(command, cwd=folder, env=os.environ | {"LD_RUN_PATH": str(config.libs_dir)}).returncode:
        sys.exit(f"{Path(command[0]).name} could not build the simulation")


if __name__ == "__main__":
    print(verilate([Path(source) for source in sys.argv[2:]], cache=Path(sys.argv[1])) / TOP)
