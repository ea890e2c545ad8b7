"""Writes tables and folders of images for tests."""

import csv

import numpy as np
from evo_export.core.layers import Shape
from evo_export.data import Wanted, load_dataset
from PIL import Image


def write_table(path, header, rows, separator=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([*([header] if header else []), *rows])
    return path


def write_images(root, images, folders, suffix="png", kind=None):
    for number, (image, folder) in enumerate(zip(images, folders, strict=True)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / folder / f"{number}.{suffix}", kind)
    return root


def striped_images(count, seed=0):
    """Noisy 6x6 images, in which the class is the brightest pair of rows."""
    labels = np.arange(count) % 3
    noise = np.random.RandomState(seed).randint(0, 100, (count, 6, 6))
    return (noise + 150 * (np.arange(6)[:, None] // 2 == labels[:, None, None])).astype(np.uint8), labels


def format_2_table(folder):
    """What tests/data/format-2-table.pt was trained on: it has a counter, copies and the class NA."""
    rng = np.random.RandomState(0)
    labels = rng.randint(0, 3, 60)
    values = (rng.randn(60, 3) + np.eye(3)[labels]).round(2)
    rows = [[*row, ("ash", "NA", "oak")[label]] for row, label in zip(values, labels, strict=True)] * 2
    numbered = [[number + number // 3, *row] for number, row in enumerate(rows)]
    return write_table(folder / "trees.csv", ["tree_no", "a", "b", "c", "kind"], numbered)


def format_2_images(folder):
    """What tests/data/format-2-images.pt was trained on. It left out the validation folder and the JFIF files."""
    images, labels = striped_images(90)
    parts = np.repeat(["train", "val", "test"], [60, 15, 15])
    root = write_images(
        folder / "stripes", images.astype(np.uint16) * 200, np.char.add(parts, [f"/{n}" for n in labels])
    )
    return write_images(root, images[:3], ["train/0"] * 3, "jfif", "JPEG")


def samples_of(dataset):
    """Two datasets for which this is equal train and test alike."""
    parts = (dataset.train, dataset.validation, dataset.test)
    return dataset.task.classes, [array.tolist() for part in parts for array in part]


def first_features(dataset):
    """Each part's first feature, in the file's units."""
    encoding = dataset.encoding
    parts = (dataset.train, dataset.validation, dataset.test)
    return [part.inputs[:, 0, 0, 0] * encoding.unit[0] + encoding.low[0] for part in parts]


def model_of(dataset):
    """What a model that was made from this dataset wants."""
    return Wanted(
        Shape(*dataset.read.shape),
        dataset.channels_first,
        dataset.encoding,
        dataset.task,
        dataset.sha256,
        resizes=dataset.resizes,
    )


def require_same_for_its_model(path, dataset):
    again = load_dataset(path, wanted=model_of(dataset))
    assert again.sha256 == dataset.sha256 and not again.tests_on_all
    assert (again.test.inputs == dataset.test.inputs).all()
