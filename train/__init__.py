"""Templates, torch modules and the one training loop."""

from ..data import load_dataset
from .inference import float_scores
from .loop import Recipe, default_epochs, fit
from .templates import TEMPLATES, default_net, template_named

__all__ = [
    "TEMPLATES",
    "Recipe",
    "default_epochs",
    "default_net",
    "fit",
    "float_scores",
    "load_dataset",
    "template_named",
]
