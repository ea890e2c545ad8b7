"""The command that looks after the outside tools."""

from dataclasses import asdict

from ..core.system.progress import Progress, silent
from ..core.system.tools import TOOLS, find_tool
from ..sim import install_verilator
from .arguments import Result


def doctor(*, install: bool = False, progress: Progress = silent) -> Result:
    """Each tool, its version and how to get it. `install` first fetches Verilator if none is new enough."""
    source = install_verilator(progress) if install else None
    tools = [find_tool(name) for name in TOOLS]
    missing = [tool.name for tool in tools if tool.path is None]
    return {"tools": [asdict(tool) for tool in tools], "missing": missing} | (
        {"installed_from": source} if source else {}
    )
