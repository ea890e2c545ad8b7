"""Inputs of more than 8 bits, and scores that are no classes, through the core, the link and the driver."""

from dataclasses import replace

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BadInput, golden
from evo_export.core.tasks import Regress
from evo_export.core.vectors import synthetic_codes
from evo_export.fpga import Project, simulated_board
from evo_export.fpga.links import Uart
from evo_export.fpga.protocol import WireFormat
from evo_export.rtl import core_verilog
from evo_export.rtl.plan import plan
from evo_export.sim import adopt, write_project
from evo_export.sim.project import describe_ends
from evo_export.targets import BOARDS
from networks import as_model, chain, random_network
from typed_models import TASKS, table_model, taking_numbers

SIGNAL = random_network(chain((1, 6, 3), [(1, 3)] * 4, 2), bits=4)


def regressor(bits):
    """Its one score takes four bytes, with either sign."""
    network = taking_numbers(random_network(chain((1, 4, 3), [(1, 3)] * 2, 1), bits=8), bits)
    numbers = network.parameters["scores"]
    loud = replace(numbers, multiplier=[20_000], shift=[1], bias=[0])
    sums = golden.run(network.with_parameters({"scores": replace(loud, multiplier=[2])}), synthetic_codes(network, 12))
    return network.with_parameters({"scores": replace(loud, bias=[-int(np.median(sums))])})


@pytest.mark.parametrize(
    ("board", "bits"), [("ulx3s-85f", 9), ("icebreaker", 16), pytest.param("arty-a7-100", 12, marks=pytest.mark.slow)]
)
def test_a_wide_input_is_bit_exact_in_the_predicted_cycles(board, bits, tmp_path):
    model = as_model(taking_numbers(SIGNAL, bits))
    result = flow.rtl(model, tmp_path, board=board, rate=600_000, images=12)
    assert plan(model.network, BOARDS[board], 600_000).folds["conv1"].dsps_per_pixel_lane
    assert result["mismatches"] == 0 and result["cycles_per_image"] == result["plan"]["cycles_per_image"]
    readme = (tmp_path / "README.md").read_text()
    assert "| `s_axis_tdata` | in | 48 |" in readme and f"{bits} bits in two bytes" in readme


def test_a_regressor_of_wide_inputs_answers_through_the_link_for_the_users_own_values():
    network = regressor(12)
    codes = synthetic_codes(network, 12)
    codes[0, 0, 0] = 0xC0, 0xDB, 0xDDB  # These bytes need escapes.
    expected = golden.run(network, codes)
    assert expected.min() < -(1 << 23) and expected.max() > 1 << 23
    planned = plan(network, BOARDS["icebreaker"], 500_000)
    with simulated_board(Project(planned, core_verilog(planned), 45)) as board, board.connect() as device:
        assert (device.scores(network.encoding.decode(codes)) == expected).all()
    assert device.retries == 0 and device.hello.cycles_per_image == planned.cycles_per_image


@pytest.mark.slow
def test_the_ice40s_wide_product_is_right_in_yosyss_own_model_of_the_dsp(tmp_path):
    """`bitstream` simulates the synthesised netlist."""
    result = flow.bitstream(as_model(regressor(16)), tmp_path, board="icebreaker", rate=500_000)
    assert result["mismatches"] == 0 and result["dsps"] == result["multipliers"]
    assert "16 bits in two bytes" in (tmp_path / "README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_each_task_runs_on_the_core_and_on_the_board(name):
    model = table_model(TASKS[name])
    assert flow.sim(model, images=12)["mismatches"] == flow.infer(model, "sim")["mismatches"] == 0


@pytest.mark.parametrize(("bits", "packed"), [(8, b"\x01\xff"), (9, b"\x01\x00\xff\x00")])
def test_a_value_takes_one_byte_or_two_with_the_low_one_first(bits, packed):
    network = taking_numbers(random_network(chain((1, 1, 2), 2)), bits)
    wire_format = WireFormat(network, Uart(3_000_000))
    assert wire_format.pack_image(np.array([[[1, 255]]], network.encoding.code_type)) == packed
    assert wire_format.image_bytes == len(packed)


def test_a_folder_for_another_input_width_is_refused(tmp_path):
    write_project(plan(SIGNAL, BOARDS["ulx3s-85f"]), tmp_path)
    (copy := tmp_path / "copy").mkdir()
    with pytest.raises(BadInput, match="another network"):
        adopt(tmp_path, taking_numbers(SIGNAL, 12), copy)


def test_a_readme_tells_the_scores_in_the_tasks_own_terms():
    def ends(task):
        model = table_model(task)
        return describe_ends(model.network, model.describe_outputs())

    assert "    offset = [35.0]\n    scale = [0.17]" in ends(TASKS["one target"])
    assert "class" not in ends(TASKS["one target"])
    assert "score[1] is 1 if that is above the threshold" in ends(TASKS["anomaly"])
    assert "One output begins at score 3" in ends(TASKS["several"])
    assert "\n# b" not in ends(Regress(("a\n# b",), (0.0,), (1.0,)))
