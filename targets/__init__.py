"""What we deploy to: one module for each chip family, and one TOML file for each board."""

from .boards import BOARDS, Board

__all__ = ["BOARDS", "Board"]
