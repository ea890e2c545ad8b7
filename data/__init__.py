"""From a user's files to a dataset and its split."""

from .arrays import Wanted
from .catalogue import load_dataset
from .choice import DataChoice
from .dataset import Dataset
from .labels import TaskChoice
from .layout import LayoutChoice
from .parts import Samples
from .pictures import read_image
from .samples import read_samples
from .signals.sound_files import read_recording
from .summary import DataRead
from .tables import ColumnChoice

__all__ = [
    "ColumnChoice",
    "DataChoice",
    "DataRead",
    "Dataset",
    "LayoutChoice",
    "Samples",
    "TaskChoice",
    "Wanted",
    "load_dataset",
    "read_image",
    "read_recording",
    "read_samples",
]
