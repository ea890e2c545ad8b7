import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from evo_export import flow
from evo_export.core import CheckFailed, DoesNotFit
from evo_export.core.system import tools
from evo_export.fpga import Project, build, simulated_board
from evo_export.fpga.programming import TO_FLASH
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import plan
from evo_export.targets import BOARDS
from evo_export.targets.boards import read_board
from evo_export.targets.pll import Band
from msgspec.structs import replace
from networks import as_model, chain, digits_network, random_network

TINY = random_network(chain((4, 4, 1), [(3, 3), (1, 3)], (2, 2), 3))


def make(folder, *targets):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        ["make", "--no-print-directory", *targets], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True
    )


@pytest.mark.parametrize(("name", "oscillator"), [("ulx3s-85f", 25), ("icebreaker", 12), ("arty-a7-100", 100)])
def test_the_pll_makes_each_boards_clock_within_its_limits(name, oscillator):
    board = BOARDS[name]
    assert board.family.fastest_clock(oscillator, Band(15, board.clock_mhz)).mhz == board.clock_mhz
    for limit in range(20, 120, 7):
        pll = board.family.fastest_clock(oscillator, Band(15, limit))
        assert pll.mhz <= limit and pll.kind.vco_mhz.holds(oscillator * pll.multiply)


def test_an_icebreaker_design_with_weights_in_spram(tmp_path, monkeypatch):
    """`bitstream` runs its netlist from the flash image. The same netlist with wrong weights fails.

    Its requantiser's table leaves part of a block RAM unused, which Yosys 0.71 gets wrong if left to itself.
    """
    model = as_model(random_network(chain((12, 12, 1), 200, 4)))
    (loader := tmp_path / "openFPGALoader").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {tmp_path}/arguments\n')
    loader.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(tools, "find_tool", tools.find_tool.__wrapped__)
    result = flow.bitstream(model, tmp_path / "a board", board="icebreaker", rate=2000, program=True)
    planned = plan(model.network, BOARDS["icebreaker"], 2000)
    assert (result["dsps"], result["sprams"]) == (planned.resources.dsps, planned.resources.sprams) and result["sprams"]
    assert result["fmax_mhz"] >= result["clock_mhz"] and result["images_per_s"] >= 2000
    assert (tmp_path / "arguments").read_text().splitlines() == ["-b", "ice40_generic", *TO_FLASH, result["bitstream"]]
    assert result["programmed"] == "flash"

    folder = (tmp_path / "a board").rename(tmp_path / "moved")
    first = (folder / "top.bin").read_bytes()
    assert b"openFPGALoader -b ice40_generic --write-flash --verify top.bin " in make(folder, "-n", "program").stdout
    assert make(folder, "-B").returncode == 0 and (folder / "top.bin").read_bytes() == first
    (folder / "top.bin").write_bytes(first[:0x20000] + bytes(byte ^ 0x88 for byte in first[0x20000:]))
    project = Project(planned, "", result["clock_mhz"])
    with simulated_board(project, folder) as board, pytest.raises(CheckFailed, match="self-test"):
        board.connect()


@pytest.mark.slow
def test_an_engine_meets_its_clock_at_once_and_its_netlist_is_exact(tmp_path):
    model = as_model(random_network(chain((8, 8, 1), *[[(3, 3)] * 4] * 9, (2, 2), 4)))
    planned = plan(model.network, BOARDS["icebreaker"], 2000)
    result = flow.bitstream(model, tmp_path, board="icebreaker", rate=2000)
    assert planned.architecture == "engine" and result["clock_mhz"] == planned.clock_mhz
    assert (result["cycles_per_image"], result["dsps"]) == (planned.cycles_per_image, planned.resources.dsps)


@pytest.mark.slow
def test_missed_timing_lowers_the_clock_and_a_named_rate_then_fails(tmp_path, monkeypatch):
    monkeypatch.setitem(BOARDS, "icebreaker", replace(BOARDS["icebreaker"], clock_mhz=66, faster_clocks=()))
    planned = plan(TINY, BOARDS["icebreaker"], "max")
    with pytest.raises(DoesNotFit, match="meets only") as failure:
        flow.bitstream(as_model(TINY), tmp_path, board="icebreaker", rate=int(planned.images_per_s))
    assert failure.value.details["clock_mhz"] <= failure.value.details["fmax_mhz"] < 66


@pytest.mark.slow
@pytest.mark.parametrize(("board", "rate", "clock_mhz"), [("icebreaker", "max", 66), ("ulx3s-85f", None, 300)])
def test_the_makefile_fails_on_missed_timing(board, rate, clock_mhz, tmp_path):
    planned = plan(TINY, BOARDS[board], rate)
    project = Project(planned, core_verilog(planned), clock_mhz)
    project.write(tmp_path)
    made = make(tmp_path)
    assert made.returncode != 0 and f"FAIL at {clock_mhz}." in made.stderr.decode()
    assert not (tmp_path / project.bitstream).exists()


@pytest.mark.slow
def test_a_board_from_the_docs_builds(tmp_path):
    text = (Path(__file__).parents[2] / "docs" / "hardware.md").read_text()
    (tmp_path / "board.toml").write_text(text.split("```toml")[1].split("```")[0])
    board = read_board(tmp_path / "board.toml")
    planned = plan(TINY, board)
    built = build(Project(planned, core_verilog(planned), board.clock_mhz), tmp_path, meanwhile=lambda project: None)
    assert built.fmax_mhz >= board.clock_mhz and (tmp_path / "top.bit").stat().st_size > 10_000


def test_the_vivado_project_is_complete_and_synthesises(tmp_path):
    result = flow.bitstream(as_model(digits_network()), tmp_path, board="arty-a7-100")
    assert (result["bitstream"], result["fmax_mhz"]) == (None, None) and result["luts"] > 100 and result["dsps"] > 0
    assert "PLLE2_" in json.dumps(json.loads((tmp_path / "reports" / "report.json").read_text()))
    script, constraints = (tmp_path / "build.tcl").read_text(), (tmp_path / "top.xdc").read_text()
    assert all(path.name in script for path in tmp_path.glob("*.v"))
    assert all(f"PACKAGE_PIN {site} IOSTANDARD LVCMOS33" in constraints for site in ("E3", "A9", "D10", "H5", "J5"))
