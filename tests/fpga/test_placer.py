"""Our ECP5 placer, on a small design with every kind of cell that a core has."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from evo_export.core.system.tools import tool_path
from evo_export.targets.placer.__main__ import place
from evo_export.targets.placer.cells import copy_address_registers, localise_constants
from evo_export.targets.placer.chip import read_chip

DESIGN = """
module top(input clock, input reset, input [15:0] in, output reg [15:0] out);
  reg [15:0] count, sum, product, held;
  reg [3:0] small_ram[0:7];
  reg [8:0] large_ram[0:1023], word;
  always @(posedge clock) begin
    count <= reset ? 0 : count + 1;
    if (in[0]) sum <= sum + in;
    if (in[1]) held <= in;
    if (count[9]) small_ram[count[2:0]] <= in[3:0];
    if (count[8]) large_ram[count[9:0]] <= in[8:0];
    word <= large_ram[sum[9:0]];
    product <= held[7:0] * sum[7:0];
    out <= (held >> count[3:0]) ^ product ^ word ^ small_ram[in[2:0]];
  end
endmodule
"""


def nextpnr(folder, *options):
    command = [tool_path("nextpnr-ecp5"), "--25k", "--quiet", "--timing-allow-fail", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def cells_in(path):
    return json.loads(path.read_text())["modules"]["top"]["cells"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placer")
    (folder / "top.v").write_text(DESIGN)
    script = "synth_ecp5 -run :map_luts; abc9 -W 300 -maxlut 5; synth_ecp5 -run map_cells: -json top.json"
    subprocess.run([tool_path("yosys"), "-q", "-p", script, "top.v"], cwd=folder, check=True)
    assert nextpnr(folder, "--json", "top.json", "--pack-only", "--write", "packed.json").returncode == 0
    place(folder / "packed.json", folder / "placed.json", 1)
    return folder


def test_nextpnr_takes_the_placement_as_it_is_and_routes_it(folder):
    result = nextpnr(folder, "--json", "placed.json", "--no-pack", "--write", "routed.json")
    assert result.returncode == 0, result.stderr
    ours = {name: cell["attributes"].get("BEL") for name, cell in cells_in(folder / "placed.json").items()}
    theirs = {name: cell["attributes"]["NEXTPNR_BEL"] for name, cell in cells_in(folder / "routed.json").items()}
    assert all(theirs[name] == site for name, site in ours.items() if site)
    assert all(any(kind in (site or "") for site in ours.values()) for kind in ("RAMW", "EBR", "MULT18", "FF"))


def test_nextpnr_refuses_an_illegal_placement(folder):
    design = json.loads((folder / "placed.json").read_text())
    flip_flops = [cell for cell in design["modules"]["top"]["cells"].values() if cell["type"] == "TRELLIS_FF"]
    with_reset = next(cell for cell in flip_flops if cell["connections"].get("LSR", ["x"]) != ["x"])
    without = next(cell for cell in flip_flops if cell["connections"].get("LSR", ["x"]) == ["x"])
    with_reset["attributes"]["BEL"], without["attributes"]["BEL"] = "X2/Y2/SLICEA.FF0", "X2/Y2/SLICEB.FF0"
    (folder / "illegal.json").write_text(json.dumps(design))
    result = nextpnr(folder, "--json", "illegal.json", "--no-pack", "--no-route")
    assert result.returncode and "not valid" in result.stderr


def test_the_hard_blocks_are_set_up_as_in_a_single_run_of_nextpnr(folder):
    """Their settings and tied inputs must survive the trip through a file."""

    def settings(name):
        tile, found = "", []
        for line in (folder / name).read_text().splitlines():
            tile = line.split(":")[-1] if line.startswith(".") else tile
            if any(kind in tile for kind in ("DSP", "EBR")) and line.startswith(("enum", "word")):
                found.append(line)
        return sorted(found)

    assert nextpnr(folder, "--json", "top.json", "--write", "one.json", "--textcfg", "one.config").returncode == 0
    design = json.loads((folder / "placed.json").read_text())
    for name, cell in cells_in(folder / "one.json").items():
        if cell["type"] in ("MULT18X18D", "DP16KD"):
            design["modules"]["top"]["cells"][name]["attributes"]["BEL"] = cell["attributes"]["NEXTPNR_BEL"]
    (folder / "two.json").write_text(json.dumps(design))
    assert nextpnr(folder, "--json", "two.json", "--no-pack", "--textcfg", "two.config").returncode == 0
    assert settings("one.config") == settings("two.config") != []


def test_a_seed_gives_one_placement(folder):
    first = shutil.copy(folder / "placed.json", folder / "first.json").read_bytes()
    place(folder / "packed.json", folder / "again.json", 1)
    place(folder / "packed.json", folder / "other.json", 2)
    assert (folder / "again.json").read_bytes() == first != (folder / "other.json").read_bytes()


@pytest.mark.parametrize(("constant", "level"), [("$PACKER_GND", 0), ("$PACKER_VCC", 1)])
def test_a_constant_moves_into_a_luts_table_or_gets_a_driver_of_its_own(constant, level):
    table = np.random.default_rng(0).integers(0, 2, 16)
    carry = {"MODE": "CCU2", "INITVAL": "".join(map(str, table[::-1]))}
    cells = {
        constant: {"parameters": {"INITVAL": str(level) * 16}, "connections": {"F": [2]}},
        "carry": {"parameters": carry, "connections": {"A": [2], "B": [3]}},
        "dsp": {"parameters": {}, "connections": {"CE0": [2], "SIGNEDA": [2]}},
    }
    localise_constants(cells)
    assert list(map(int, carry["INITVAL"][::-1])) == [table[index & ~1 | level] for index in range(16)]
    (own,) = (cells[name] for name in cells.keys() - {"carry", "dsp"})
    assert own["parameters"]["INITVAL"] == str(level) * 16
    assert cells["dsp"]["connections"] == dict.fromkeys(("CE0", "SIGNEDA"), own["connections"]["F"])


def test_every_few_block_rams_get_a_copy_of_their_register(folder):
    packed = cells_in(folder / "packed.json").values()
    register = next(cell for cell in packed if cell["type"] == "TRELLIS_FF" and cell["connections"].get("DI"))
    data, output = register["connections"]["DI"], register["connections"]["Q"]
    block = {"type": "DP16KD", "port_directions": {"ADB0": "input"}}
    cells = {f"rom{index}": block | {"connections": {"ADB0": output}} for index in range(20)}
    blocks = list(cells.values())
    cells["address"] = register
    copy_address_registers(cells)
    registers = [cell for cell in cells.values() if cell["type"] == "TRELLIS_FF"]
    served = [sum(each["connections"]["ADB0"] == cell["connections"]["Q"] for each in blocks) for cell in registers]
    assert served == [8, 8, 4]
    assert all((cell["connections"]["M"], cell["parameters"]["SD"]) == (data, "0 ") for cell in registers[1:])


def test_the_largest_chip_has_what_its_datasheet_says():
    chip = read_chip("lfe5u_85f")
    assert (8 * chip.has_logic.sum(), len(chip.sites["MULT18X18D"]), len(chip.sites["DP16KD"])) == (83_640, 156, 208)
