"""A labelled image set, split three ways."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.inputs import Columns, InputMap
from ..core.layers import Shape
from ..core.network import Images, Integers

VALIDATION_SHARE = 0.15
MAX_VALIDATION_IMAGES = 5000
MAX_CLASSES = 1000


class Samples(NamedTuple):
    images: Images
    labels: Integers

    def take(self, indices: Integers | slice) -> "Samples":
        return Samples(self.images[indices], self.labels[indices])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every choice is made on `validation`; `test` is only ever reported."""

    name: str
    classes: tuple[str, ...]
    train: Samples
    validation: Samples
    test: Samples
    sha256: str
    split_seed: int
    mirror_keeps_label: bool = False
    input_map: InputMap | None = None
    """How the images were made from a table or from floats."""
    columns: Columns | None = None
    labelled: bool = True

    @property
    def shape(self) -> Shape:
        return Shape(*self.train.images.shape[1:])

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """Labels renumbered to index `classes`. Where one side only counts its classes, they match by position."""
        counted = tuple(map(str, range(len(classes))))
        if set(self.classes) <= set(classes):
            numbers = np.array([classes.index(name) for name in self.classes])
        elif (
            len(self.classes) == len(classes)
            and counted in (self.classes, classes)
            and not set(self.classes) & set(classes)
        ):
            numbers = np.arange(len(classes))
        else:
            stranger = next(name for name in self.classes if name not in classes)
            raise BadInput(
                f"{self.name} has the class {stranger!r}, which the model lacks; give the data that it was trained on"
            )
        train, validation, test = (Samples(x, numbers[y]) for x, y in (self.train, self.validation, self.test))
        return replace(self, classes=classes, train=train, validation=validation, test=test)


class Source(NamedTuple):
    """Arrays as a file holds them. `names` maps a label to its class name where the format has one."""

    x_train: NDArray[Any]
    y_train: NDArray[Any]
    x_test: NDArray[Any]
    y_test: NDArray[Any]
    names: tuple[str, ...] = ()
    mirror_keeps_label: bool = False


def build_dataset(name: str, source: Source, split_seed: int) -> Dataset:
    train_images, test_images = as_images(source.x_train, "x_train"), as_images(source.x_test, "x_test")
    train_labels = _as_labels(source.y_train, len(train_images), "y_train")
    test_labels = _as_labels(source.y_test, len(test_images), "y_test")
    if train_images.shape[1:] != test_images.shape[1:]:
        raise BadInput(
            f"training images are {Shape(*train_images.shape[1:])} but test images are "
            f"{Shape(*test_images.shape[1:])}; give both one size"
        )
    values = np.unique(train_labels)
    if not 2 <= len(values) <= MAX_CLASSES:
        raise BadInput(f"y_train has {len(values)} different labels; a classifier needs 2 to {MAX_CLASSES}")
    if unseen := set(test_labels.tolist()) - set(values.tolist()):
        raise BadInput(f"y_test has the label {min(unseen)!r}, which y_train lacks; use the same labels in both")
    if source.names and values.max() >= len(source.names):
        raise BadInput(f"label {values.max()} has no class name; only {len(source.names)} are listed")

    labelled = Samples(train_images, np.searchsorted(values, train_labels))
    test = Samples(test_images, np.searchsorted(values, test_labels))
    digest = hashlib.sha256(str(train_images.shape).encode())
    for array in (*labelled, *test):
        digest.update(array.data)
    share = min(VALIDATION_SHARE, MAX_VALIDATION_IMAGES / len(train_images))
    kept, held_out = split_by_class(labelled.labels, share, split_seed)
    if not len(held_out):
        raise BadInput(f"{len(kept)} training images are too few to hold some out; give at least 4 of a class")
    classes = tuple(source.names[value] if source.names else str(value) for value in values.tolist())
    train, validation = labelled.take(kept), labelled.take(held_out)
    return Dataset(name, classes, train, validation, test, digest.hexdigest(), split_seed, source.mirror_keeps_label)


def split_by_class(labels: Integers, share: float, seed: int) -> tuple[Integers, Integers]:
    """Shuffled indices to keep and to hold out, with `share` of each class held out."""
    order = np.random.RandomState(seed).permutation(len(labels))  # NumPy never changes this generator's stream
    held_out = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        held_out[members[: round(share * len(members))]] = True
    return order[~held_out], order[held_out]


def as_images(array: NDArray[Any], what: str) -> Images:
    """Accepts N x H x W, or a channel axis of at most 4 placed last or first."""
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim != 4 or not array.size or min(array.shape[1], array.shape[3]) > 4:
        raise BadInput(
            f"{what} has shape {array.shape}; it needs images as N x H x W, "
            "or N x H x W x C or N x C x H x W with at most 4 channels"
        )
    if array.shape[3] > 4:
        array = np.moveaxis(array, 1, 3)
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{what} holds {array.dtype}; pixels must be numbers")
    low, high = array.min(), array.max()
    if array.dtype.kind in "bf" and low >= 0 and high <= 1:
        array = np.rint(array * np.float32(255))
    elif not (low >= 0 and high <= 255) or (array.dtype.kind == "f" and (array % 1).any()):
        raise BadInput(
            f"{what} has values from {low:g} to {high:g}; "
            "save pixels as whole numbers from 0 to 255, or as floats from 0 to 1"
        )
    return np.ascontiguousarray(array, np.uint8)


def _as_labels(array: NDArray[Any], count: int, what: str) -> NDArray[Any]:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)
    if array.shape != (count,):
        raise BadInput(f"{what} has shape {array.shape}; it needs one label for each of the {count} images")
    if array.dtype.kind in "SU":
        return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all() or (array % 1).any():
        raise BadInput(f"{what} must hold whole numbers or text, one class for each image")
    return array.astype(np.int64)
