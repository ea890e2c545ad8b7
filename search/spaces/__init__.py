"""What a search may build: any chain of layers, the variants of a template, or those of the user's own net."""

from .binned import BinnedSpace
from .inherited import InheritedSpace
from .limits import Limits
from .open import OpenSpace
from .space import Space
from .templated import TemplateSpace

__all__ = ["BinnedSpace", "InheritedSpace", "Limits", "OpenSpace", "Space", "TemplateSpace"]
