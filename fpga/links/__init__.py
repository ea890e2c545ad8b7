"""The wires between a host and a board, with one module for each."""

from .link import Link
from .uart import Uart

__all__ = ["Link", "Uart"]
