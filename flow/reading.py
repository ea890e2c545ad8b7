"""Reads a command's data as its options say."""

from dataclasses import fields
from typing import TYPE_CHECKING

from .shared_options import AnyData, DataReading, Reading
from .steps import digest

if TYPE_CHECKING:
    from ..data import ColumnChoice, Dataset, Wanted


def read_data(data: AnyData, reading: DataReading, wanted: "Wanted | None" = None, split_seed: int = 0) -> "Dataset":
    from ..data import Dataset, TaskChoice, load_dataset

    if isinstance(data, Dataset):
        return data
    task = TaskChoice(reading.task, None if reading.normal is None else str(reading.normal))
    return load_dataset(
        data, split_seed=split_seed, columns=column_choice(reading), task=task, wanted=wanted, progress=reading.progress
    )


def read_without_model(data: AnyData, reading: Reading) -> "Dataset":
    reading.refuse("mean", "std", because="is for a --model of your own")
    return read_data(data, reading)


def column_choice(reading: DataReading) -> "ColumnChoice":
    from ..data import ColumnChoice

    ignored = reading.ignore_column
    ignored = [ignored] if isinstance(ignored, str | int) else ignored or ()
    return ColumnChoice(reading.label_column, [part for each in ignored for part in str(each).split(",")])


def data_digest(dataset: "Dataset") -> str:
    """Covers the samples, their split, names and units, and the task, but not what the file is called."""
    contents = {field.name: getattr(dataset, field.name) for field in fields(dataset) if field.name != "name"}
    if not dataset.labelled:
        # These targets are a float network's answers, whose last digits depend on the machine.
        contents |= {part: contents[part].inputs for part in ("train", "validation", "test")}
    return digest(contents)


def note_on_testing(dataset: "Dataset") -> str | None:
    if not dataset.tests_on_all:
        return None
    return "this is not the data that the model was made with, so every sample was tested, any training ones too"
