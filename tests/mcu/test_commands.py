"""What a user of `c`, and of processors in the other commands, gets."""

import csv
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest
from evo_export import flow
from evo_export.core import LogMel, Sound
from evo_export.core.costs import costs
from evo_export.core.errors import BadInput, DoesNotFit
from evo_export.core.tasks import Classify
from evo_export.core.vectors import stored_vectors
from evo_export.mcu import Measured, fitted_library, fitting, plan, planner, write_library
from evo_export.search.spaces import Design, OnProcessor
from evo_export.targets.processors import PROCESSORS
from networks import as_model, chain, digits_network, random_network
from typed_models import TASKS, table_model

LENET = chain((20, 20, 1), [(3, 3)] * 6 + [(1, 3), (3, 1)] * 3, (2, 2), [(3, 3)] * 16 + [(1, 1)] * 8, (2, 2), 32, 10)
WARNINGS = ("-Wall", "-Wextra", "-Werror", "-pedantic")


def output_of(folder, *compiler):
    subprocess.run([*compiler, *WARNINGS, "-o", "program"], cwd=folder, check=True)
    return subprocess.run([Path(folder, "program")], capture_output=True, check=True).stdout.decode()


@pytest.fixture(scope="module")
def lenet():
    return as_model(random_network(LENET))


@pytest.mark.parametrize(
    ("board", "most_for_a_multiplication"),
    [("cortex-m0", 4.5), ("cortex-m4", 1.5), ("cortex-m55", 1), pytest.param("rv32", 3.2, marks=pytest.mark.slow)],
)
def test_info_predicts_what_c_measures(lenet, tmp_path, board, most_for_a_multiplication):
    predicted = flow.info(lenet, board=board)
    measured = flow.c(lenet, tmp_path, board=board, images=8)
    assert predicted["fits"] and measured["mismatches"] == 0
    assert measured["instructions"] < most_for_a_multiplication * costs(LENET).mults
    assert predicted["instructions"] == pytest.approx(measured["instructions"], rel=0.1)
    assert predicted["flash_bytes"] == pytest.approx(measured["flash_bytes"], rel=0.15)
    assert measured["workspace_bytes"] < measured["ram_bytes"] <= predicted["ram_bytes"]


def test_narrow_weights_save_flash_and_on_a_small_core_time(tmp_path):
    wide, narrow = (
        flow.c(as_model(random_network(LENET, bits=bits)), tmp_path, board="cortex-m0", images=8) for bits in (8, 2)
    )
    assert narrow["flash_bytes"] < 0.7 * wide["flash_bytes"] and narrow["instructions"] < 0.9 * wide["instructions"]


@pytest.mark.parametrize(("memory", "layer"), [("ram", r"conv\d"), ("flash", "dense5")])
def test_a_refusal_names_the_layer_and_a_limit_that_works(lenet, tmp_path, memory, layer):
    with pytest.raises(DoesNotFit, match=layer) as refusal:
        flow.c(lenet, tmp_path / "c", board="cortex-m4", **{memory: "1k"})
    assert not (tmp_path / "c").exists()
    assert flow.info(lenet, board="cortex-m4", **{memory: "1k"})["reason"] == str(refusal.value)
    kilobytes = re.search(rf"--{memory} (\d+)k would", str(refusal.value))[1]
    result = flow.c(lenet, tmp_path / "c", board="cortex-m4", images=8, **{memory: f"{kilobytes}k"})
    assert result[f"{memory}_bytes"] <= 1024 * int(kilobytes)


def test_a_limit_holds_even_where_the_prediction_is_too_low(lenet, tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "STACK_BYTES", 0)
    limit = flow.info(lenet, board="cortex-m4")["ram_bytes"]
    assert flow.c(lenet, tmp_path, board="cortex-m4", ram=limit, images=8)["ram_bytes"] <= limit


def test_a_net_is_not_refused_for_a_prediction_that_is_a_little_too_high(tmp_path):
    model = table_model(TASKS["one target"])
    roomy = flow.c(model, tmp_path, board="cortex-m4", images=8)
    limits = {"ram": roomy["ram_bytes"], "flash": roomy["flash_bytes"]}
    assert not flow.info(model, board="cortex-m4", **limits)["fits"]
    tight = flow.c(model, tmp_path, board="cortex-m4", images=8, **limits)
    assert tight["ram_bytes"] <= limits["ram"] and tight["flash_bytes"] <= limits["flash"]
    with pytest.raises(DoesNotFit, match=f"limit is {tight['workspace_bytes']};"):
        flow.c(model, tmp_path, board="cortex-m4", images=8, ram=tight["workspace_bytes"])


def test_the_smallest_plan_is_tried_before_a_refusal(lenet, tmp_path, monkeypatch):
    quickest = plan(lenet.network, PROCESSORS["cortex-m4"])

    def measure(library, *_, **__):
        is_quickest = library.plan.flash_bytes == quickest.flash_bytes
        return Measured(1, library.plan.ram_bytes, library.plan.flash_bytes * (2 if is_quickest else 1), None)

    def write(chosen):
        return write_library(lenet.network, chosen, tmp_path)

    monkeypatch.setattr(fitting, "check_library", measure)
    limits = msgspec.structs.replace(quickest.processor, flash_bytes=quickest.flash_bytes)
    _, measured = fitted_library(quickest, limits, write, stored_vectors(lenet.network))
    assert measured.flash_bytes < limits.flash_bytes


def test_a_second_name_does_not_take_the_first_net_out_of_its_folder(tmp_path):
    model = as_model(digits_network())
    first = flow.c(model, tmp_path, name="first", images=8)
    with pytest.raises(BadInput, match="holds the net first"):
        flow.c(model, tmp_path, name="second", images=8)
    assert Path(first["source"]).exists()


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (flow.c, {"board": "icebreaker"}, "no processor"),
        (flow.c, {"name": "net; rm"}, "--name"),
        (flow.c, {"name": "Signal"}, "standard header"),
        (flow.c, {"flash": "64k"}, "needs a --board"),
        (flow.c, {"board": "rv32", "ram": "lots"}, "such as 64k"),
        (flow.info, {"ram": "64k"}, "is for a processor"),
        (flow.info, {"board": "cortex-m4", "rate": 10}, "is for an FPGA"),
        (flow.rtl, {"board": "cortex-m4"}, "evo-export c"),
    ],
)
def test_bad_options_are_refused(lenet, command, options, cause):
    with pytest.raises(BadInput, match=cause):
        command(lenet, **options)


def test_two_nets_link_into_one_program_and_names_stay_text(tmp_path):
    names = ('"*/ #error', "??/", "a\\\nb", "żółć", "%s", "5", "6", "7", "8", "9")
    flow.c(replace(as_model(digits_network()), task=Classify(names)), tmp_path / "a", name="a", images=8)
    flow.c(table_model(TASKS["several"]), tmp_path / "b", name="b", images=8)
    (tmp_path / "main.c").write_text(r"""
        #include <stdio.h>
        #include "a/a.h"
        #include "b/b.h"
        static char workspace[A_WORKSPACE_BYTES + B_WORKSPACE_BYTES];
        int main(void) {
            a_input_t pixels[A_INPUT_COUNT];
            b_input_t row[B_INPUT_COUNT];
            int32_t scores[A_OUTPUT_COUNT + B_OUTPUT_COUNT];
            for (int i = 0; i < A_CLASS_COUNT; i++)
                printf("%s|", a_class_names[i]);
            printf("%s|%.0f", b_output1_target_names[1], b_output1_target_offset[0]);
            return a_self_test(pixels, scores, workspace) + b_self_test(row, scores, workspace);
        }
    """)
    printed = output_of(tmp_path, "gcc", "-std=c99", "main.c", "a/a.c", "b/b.c")
    assert printed.split("|") == [*names, "y", "1000000"]


@pytest.mark.parametrize("model", [as_model(digits_network()), table_model(TASKS["anomaly"])], ids=["classes", "flag"])
def test_the_example_and_the_sketch_run(tmp_path, model):
    flow.c(model, tmp_path, images=8)
    assert "score 1: " in output_of(tmp_path, "gcc", "-I.", "examples/main.c", "evo_net.c")
    (tmp_path / "arduino.cpp").write_text("""
        #include <stdio.h>
        static struct { void begin(int) {} void print(unsigned long) {} void println(const char *t) { puts(t); } } Serial;
        static unsigned long micros() { return 0; }
        static void delay(int) {}
        #include "examples/SelfTest/SelfTest.ino"
        int main() { setup(); loop(); }
    """)  # noqa: E501
    assert "passed" in output_of(tmp_path, "g++", "-I.", "arduino.cpp", "-xc", "evo_net.c")


@pytest.mark.slow
def test_cmake_builds_the_folder(lenet, tmp_path):
    flow.c(lenet, tmp_path / "my net", images=8)
    for arguments in (["-S", "my net", "-B", "build"], ["--build", "build"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True)
    assert b"class: " in subprocess.run([tmp_path / "build/evo_net_example"], capture_output=True, check=True).stdout


def test_built_with_cmakes_flags_the_network_needs_no_c_library(tmp_path):
    sound = Sound(front_end=LogMel(sample_rate=8000), window=2000)
    network = replace(random_network(chain(sound.shape, [(1, 3)] * 4, 3)), encoding=sound)
    core = PROCESSORS["cortex-m0"]
    library = write_library(network, plan(network, core), tmp_path)
    flags = re.search(r"compile_options\(evo_net PRIVATE (.*)\)", (tmp_path / "CMakeLists.txt").read_text())[1].split()
    alone = ["-nostdlib", "-Wl,--entry=evo_net_run", library.source, "-lgcc"]
    assert subprocess.run([core.compiler, *core.flags, *flags, *alone], cwd=tmp_path, check=False).returncode == 0


def test_the_front_end_is_measured_too(tmp_path):
    sound = Sound(front_end=LogMel(sample_rate=8000), window=2000)
    network = replace(random_network(chain(sound.shape, [(1, 3)] * 4, 3)), encoding=sound)
    result = flow.c(as_model(network), tmp_path, board="cortex-m0", images=8)
    assert 2 * sound.mults < result["front_end_instructions"] < 40 * sound.mults


def test_a_run_from_a_model_ends_in_c_and_keeps_it(model_file, tmp_path):
    first = flow.run("digits", tmp_path / "run", model=model_file, board="cortex-m0", ram="2k")
    written = Path(first["c"]["source"]).stat().st_mtime_ns
    again = flow.run("digits", tmp_path / "run", model=model_file, board="cortex-m0", ram="2k")
    assert first["c"] == again["c"] and first["c"]["images"] == 200 and first["c"]["ram_bytes"] <= 2048
    assert Path(again["c"]["source"]).stat().st_mtime_ns == written
    assert "counted in QEMU" in Path(again["report"]).read_text()


def test_a_search_prices_a_net_without_weights_as_it_does_with_them(lenet):
    roomy = OnProcessor(PROCESSORS["cortex-m4"])
    assert roomy.cost(Design(LENET)) == pytest.approx(roomy.figure(lenet.network), rel=0.02)
    assert roomy.admits(Design(LENET)) and roomy.admits_trained(lenet.network)
    tight = OnProcessor(msgspec.structs.replace(roomy.processor, flash_bytes=8000))
    assert tight.load(Design(LENET)) > 1
    assert not tight.admits(Design(LENET)) and not tight.admits_trained(lenet.network)


def test_a_search_leaves_room_for_the_sound_front_end():
    sound = Sound(front_end=LogMel(sample_rate=8000, frame_length=1024, frame_step=512), window=2048)
    design = Design(chain(sound.shape, [(1, 3)] * 4, 3))
    objective = OnProcessor(msgspec.structs.replace(PROCESSORS["cortex-m4"], ram_bytes=2000))
    assert objective.admits(design) and not objective.reading(sound).admits(design)


@pytest.mark.slow
def test_a_run_searches_by_instructions_and_ends_in_c(tmp_path):
    options = {"board": "cortex-m4", "ram": "3k", "flash": "16k", "evaluations": 2, "max_mults": 4000}
    result = flow.run("digits", tmp_path, **options)
    code = result["c"]
    assert code["mismatches"] == 0 and code["ram_bytes"] <= 3072 and code["flash_bytes"] <= 16384
    assert "bitstream" not in result and result["onnx"]["mismatches"] == 0
    with (tmp_path / "front.csv").open() as file:
        (ref2,) = (row for row in csv.DictReader(file) if "ref2" in " ".join(row.values()))
    assert float(ref2["instructions"]) == pytest.approx(code["instructions"], rel=0.1)
    with pytest.raises(DoesNotFit, match="--ram and --flash"):
        flow.search("digits", tmp_path, **options | {"ram": 500})
