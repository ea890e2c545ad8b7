import re
import subprocess
import sys

import pytest
from evo_export.core import BadInput, DoesNotFit
from evo_export.core.mac import MITCHELL
from evo_export.core.system.tools import tool_path
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import plan
from evo_export.rtl.verilog import primitive_models
from evo_export.targets import BOARDS
from networks import chain, digits_network, mixed_graph, random_network

ULX3S, ICEBREAKER = BOARDS["ulx3s-85f"], BOARDS["icebreaker"]


def fashion_sized(units=128):
    second = [(3, 1)] * 12 + [(1, 1)] * 7 + [(1, 3)] * 12 + [(3, 3)] * 4
    return random_network(chain((28, 28, 1), [(5, 1), (1, 5)] + [(3, 3)] * 11, (2, 2), second, (2, 2), units, 10))


def test_the_default_is_ten_thousand_images_a_second_in_a_third_of_the_chip():
    planned = plan(fashion_sized(), ULX3S)
    assert 10_000 <= planned.images_per_s < 12_000
    assert planned.resources.dsps <= 52 and planned.resources.luts < 28_000
    assert planned.efficiency > 0.8


def test_max_takes_the_chip():
    planned = plan(fashion_sized(), ULX3S, "max")
    assert planned.images_per_s > 50_000 and planned.resources.luts < 55_000
    assert 140 <= planned.resources.dsps <= 156 and planned.resources.brams <= 208


def test_a_rate_that_is_too_high_is_refused_with_one_that_fits():
    with pytest.raises(DoesNotFit, match=r"(LUTs|block RAMs), [\d,]+ of them for \w+") as refusal:
        plan(fashion_sized(32), ICEBREAKER, 5000)
    offered = int(re.search(r"--rate (\d+) fits", str(refusal.value))[1])
    assert plan(fashion_sized(32), ICEBREAKER, offered).images_per_s >= offered


def test_a_rate_above_the_clock_is_refused():
    with pytest.raises(DoesNotFit, match="fits"):
        plan(digits_network(), ICEBREAKER, 1e9)


def test_only_a_design_with_every_register_gets_a_faster_clock():
    small, large = plan(fashion_sized(), ULX3S, 10_000), plan(fashion_sized(), ULX3S, 120_000)
    assert small.clock_mhz == ULX3S.clock_mhz and not small.memories.registered
    assert large.clock_mhz in ULX3S.faster_clocks and large.memories.registered


def test_mitchells_layers_get_luts_and_exact_ones_the_dsps():
    folds = plan(fashion_sized().with_macs({"conv3": MITCHELL}), ULX3S).folds
    assert folds["conv1"].dsps_per_pixel_lane and not folds["conv3"].dsps_per_pixel_lane


def test_a_network_that_is_too_large_is_refused_with_the_layer_the_resource_and_what_would_fit():
    with pytest.raises(DoesNotFit, match=r"block RAMs, \d+ of them for dense5") as refusal:
        plan(fashion_sized(1000), ULX3S)
    units = int(re.search(r"about (\d+) channels or units in dense5", str(refusal.value))[1])
    assert plan(fashion_sized(int(0.9 * units)), ULX3S)


def test_weights_beyond_the_block_ram_go_to_spram():
    assert plan(digits_network(), ICEBREAKER).resources.sprams == 0
    assert plan(fashion_sized(32), ICEBREAKER).resources.sprams > 0


@pytest.mark.parametrize("rate", [0, -5, float("nan"), "fast"])
def test_a_rate_that_is_no_rate_is_refused(rate):
    with pytest.raises(BadInput):
        plan(digits_network(), ULX3S, rate)


def lint(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = [tool_path("verilator"), "--lint-only", "-Wno-MULTITOP", *files]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_two_cores_share_a_design_and_pass_lint(tmp_path):
    plans = {
        "left": plan(random_network(mixed_graph(), 1, wild=True), ULX3S, 100_000),
        "right": plan(digits_network(), ICEBREAKER),
    }
    files = {f"{name}_core.v": core_verilog(each, f"{name}_core") for name, each in plans.items()}
    result = lint(tmp_path, files | primitive_models(plans["left"]) | primitive_models(plans["right"]))
    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r"lint_off (\w+)", files["left_core.v"]) == ["WIDTH"]
    assert "keep_hierarchy" in files["left_core.v"] and not re.search(r"\\\S+\[", files["left_core.v"])


def test_the_same_model_gives_the_same_verilog_with_no_path_in_it(model_file):
    script = (
        "import sys; from evo_export.core import load_model; from evo_export.rtl import core_verilog\n"
        "from evo_export.rtl.plan import plan\n"
        "from evo_export.targets import BOARDS\n"
        "print(end=core_verilog(plan(load_model(sys.argv[1]).network, BOARDS['ulx3s-85f'])))"
    )
    first = core_verilog(plan(digits_network(), ULX3S))
    second = subprocess.check_output([sys.executable, "-c", script, model_file], cwd=model_file.parent, text=True)
    assert first == second and ".py" not in first


@pytest.mark.parametrize("name", ["a b", "1st", "x; endmodule", "module", "harness"])
def test_a_name_that_verilog_would_not_take_is_refused(name):
    with pytest.raises(BadInput, match="cannot name"):
        core_verilog(plan(digits_network(), ULX3S), name)
