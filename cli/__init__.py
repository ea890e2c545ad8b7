"""The `evo-export` command."""

from .commands import main

__all__ = ["main"]
