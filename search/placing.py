"""Asks the planner whether a quantised network has room on a board."""

from ..core.errors import DoesNotFit
from ..core.network import Network
from ..rtl.plan import Rate, meets, plan
from ..targets.boards import Board


def can_be_crowded(board: Board) -> bool:
    """Whether the planner may use more of the chip than routes easily."""
    return board.easily_routed_share < board.family.routable_share


def has_plan(network: Network, board: Board, rate: Rate = None, crowded: bool = True) -> bool:
    """Only a number binds the rate, and then without `crowded` the plan must route easily.

    Without one, all weights must be on the chip, since streaming them from the flash is many times slower.
    """
    if isinstance(rate, int | float):
        return meets(network, board, rate, crowded)
    try:
        return not plan(network, board).streamed_words
    except DoesNotFit:
        return False
