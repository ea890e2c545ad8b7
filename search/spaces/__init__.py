"""What a search may build: any chain of layers, the variants of a template, or those of the user's own net."""

from .inherited import InheritedSpace
from .limits import Limits
from .open import OpenSpace
from .space import Space
from .templated import TemplateSpace

__all__ = ["InheritedSpace", "Limits", "OpenSpace", "Space", "TemplateSpace"]
