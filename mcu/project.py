"""The exported folder: the two files, examples, and what CMake and Arduino need to take it as a library."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.defaults import DEFAULT_C_NAME
from ..core.network import Network
from ..core.system.templates import render
from .planner import CodePlan
from .source import network_source, require_name, template_values

_OTHER_FILES = {
    "CMakeLists.txt": "CMakeLists.txt",
    "library.properties": "library.properties",
    "main.c": "examples/main.c",
    "SelfTest.ino": "examples/SelfTest/SelfTest.ino",
}


@dataclass(frozen=True)
class Library:
    """A network's C in a folder."""

    network: Network
    plan: CodePlan
    folder: Path
    name: str

    @property
    def source(self) -> Path:
        return self.folder / f"{self.name}.c"

    @property
    def header(self) -> Path:
        return self.folder / f"{self.name}.h"


def write_library(
    network: Network, plan: CodePlan, folder: Path, outputs: Mapping[str, Any] = {}, name: str = DEFAULT_C_NAME
) -> Library:
    """`outputs` is from `Model.describe_outputs`."""
    require_name(name)
    library = Library(network, plan, folder, name)
    values = template_values(network, plan, outputs.get("outputs", [outputs]) if outputs else [], name)
    library.header.write_text(render(__package__, "net.h", **values))
    library.source.write_text(network_source(network, plan, values))
    for template, file in _OTHER_FILES.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(render(__package__, template, **values))
    return library
