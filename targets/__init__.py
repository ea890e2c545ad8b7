"""What we deploy to: chip families and boards."""

from .boards import BOARDS, Board

__all__ = ["BOARDS", "Board"]
