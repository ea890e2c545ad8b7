"""Board projects, bitstreams and the host link."""

from .host import Device
from .project import Project
from .protocol import Layout
from .simulated import simulated_board
from .tools import Build, build, build_tools, load_bitstream, tidy

__all__ = ["Build", "Device", "Layout", "Project", "build", "build_tools", "load_bitstream", "simulated_board", "tidy"]
