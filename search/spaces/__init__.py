"""What a search may build: any chain of layers, the variants of a template, or those of the user's own net."""

from .binned import BinnedSpace
from .chip import AtRate, OnBoard
from .inherited import InheritedSpace
from .instructions import OnProcessor
from .limits import Limits
from .objective import Design, Objective
from .open import OpenSpace
from .space import Space
from .templated import TemplateSpace

__all__ = [
    "AtRate",
    "BinnedSpace",
    "Design",
    "InheritedSpace",
    "Limits",
    "Objective",
    "OnBoard",
    "OnProcessor",
    "OpenSpace",
    "Space",
    "TemplateSpace",
]
