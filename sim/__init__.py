"""cocotb benches on Verilator."""

from .bench import Simulation, verify, write_waves
from .foreign import adopt
from .install import install_verilator
from .project import write_project, write_readme

__all__ = ["Simulation", "adopt", "install_verilator", "verify", "write_project", "write_readme", "write_waves"]
