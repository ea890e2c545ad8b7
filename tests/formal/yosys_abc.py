"""Stands in for `yosys-abc -c COMMANDS`, which SymbiYosys calls. The Yosys wheel has ABC only as its `abc` pass."""

import subprocess
import sys
from pathlib import Path


def main(yosys, _option, commands):
    # The pass runs a script only on a design with some logic in it, and wants that logic back mapped to gates.
    Path("gate.v").write_text("module gate(input a, b, output y); assign y = a & b; endmodule\n")
    Path("commands.abc").write_text(f"write_blif gate.blif; {commands}; read_blif gate.blif; strash; map\n")
    script = "read_verilog gate.v; simplemap; abc -script commands.abc"
    done = subprocess.run([yosys, "-p", script], stdout=subprocess.PIPE, text=True, check=False)
    for line in done.stdout.splitlines():
        if line.startswith("ABC: "):
            print(line.removeprefix("ABC: "))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
