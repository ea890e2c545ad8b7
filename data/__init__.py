"""From a user's files to a dataset and its split."""

from .arrays import Wanted
from .catalogue import load_dataset
from .dataset import Dataset
from .pictures import read_image
from .samples import read_samples
from .tables import ColumnChoice

__all__ = ["ColumnChoice", "Dataset", "Wanted", "load_dataset", "read_image", "read_samples"]
