"""Datasets, templates and the training loop."""

from .catalogue import load_dataset
from .dataset import Dataset
from .inference import float_scores
from .loop import Recipe, default_epochs, fit
from .pictures import read_image
from .templates import TEMPLATES, template_named

__all__ = [
    "TEMPLATES",
    "Dataset",
    "Recipe",
    "default_epochs",
    "fit",
    "float_scores",
    "load_dataset",
    "read_image",
    "template_named",
]
