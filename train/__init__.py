"""Datasets, templates and the training loop."""

from .arrays import Wanted
from .catalogue import load_dataset
from .dataset import Dataset
from .inference import float_scores
from .loop import Recipe, default_epochs, fit
from .pictures import read_image
from .samples import read_samples
from .tables import ColumnChoice
from .templates import TEMPLATES, default_net, template_named

__all__ = [
    "TEMPLATES",
    "ColumnChoice",
    "Dataset",
    "Recipe",
    "Wanted",
    "default_epochs",
    "default_net",
    "fit",
    "float_scores",
    "load_dataset",
    "read_image",
    "read_samples",
    "template_named",
]
