"""A set of images or rows, split three ways."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.inputs import Columns, InputMap
from ..core.layers import Shape
from ..core.network import Codes, Integers
from .arrays import Wanted, as_pixels, fitted_map, laid_out

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15
MAX_VALIDATION_IMAGES = 5000
MAX_CLASSES = 1000
_FAINTEST_IMAGES = 0.5  # floats that all lie below this are no pixels, and 8 bits of 0 to 1 would flatten them


class Samples(NamedTuple):
    inputs: Codes
    targets: Integers

    def take(self, indices: Integers | slice) -> "Samples":
        return Samples(self.inputs[indices], self.targets[indices])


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
    tests_on_all: bool = False
    """For data without a test part, other than a model was made with: `test` is then every sample."""

    @property
    def shape(self) -> Shape:
        return Shape(*self.train.inputs.shape[1:])

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """Labels renumbered to index `classes`. Where one side only counts its classes, they match by position."""
        counted = tuple(map(str, range(len(classes))))
        spellings = {name.casefold(): name for name in classes}
        ours = [name if name in classes else spellings.get(name.casefold()) for name in self.classes]
        if None not in ours:
            numbers = np.array([classes.index(name) for name in ours])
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

    def labelled_by(self, scores: Callable[[Codes], NDArray[Any]], classes: tuple[str, ...]) -> "Dataset":
        """For data without labels: accuracy then means agreement with the float network."""
        parts = (self.train, self.validation, self.test)
        train, validation, test = (Samples(x, scores(x).argmax(axis=1)) for x, _ in parts)
        return replace(self, classes=classes, train=train, validation=validation, test=test)


class Source(NamedTuple):
    """Arrays as a file holds them. `names` maps a label to its class name where the format has one."""

    x_train: NDArray[Any]
    y_train: NDArray[Any] | None
    x_test: NDArray[Any] | None
    y_test: NDArray[Any] | None
    names: tuple[str, ...] = ()
    mirror_keeps_label: bool = False
    columns: Columns | None = None


def build_dataset(name: str, source: Source, split_seed: int, wanted: Wanted | None = None) -> Dataset:
    """Without labels, all samples are of one class until a model gives them its own."""
    labelled = source.y_train is not None
    if not labelled and not wanted:
        raise BadInput(
            f"{name} has no labels, which training needs; add y_train, a label column or a folder for each class"
        )
    known = _samples(source.x_train, source.y_train, "train", wanted)
    values = np.unique(known.targets)
    if labelled and not 2 - bool(wanted) <= len(values) <= MAX_CLASSES:
        raise BadInput(f"the data has {len(values)} different labels; a classifier needs 2 to {MAX_CLASSES}")
    whole = None
    if source.x_test is None or (labelled and source.y_test is None):
        whole = known
        known, test = map(known.take, split_by_class(np.searchsorted(values, known.targets), TEST_SHARE, split_seed))
    else:
        test = _samples(source.x_test, source.y_test if labelled else None, "test", wanted)
    if known.inputs.shape[1:] != test.inputs.shape[1:]:
        sizes = (Shape(*part.inputs.shape[1:]) for part in (known, test))
        raise BadInput("training images are {} but test images are {}; give both one size".format(*sizes))
    if unseen := set(test.targets.tolist()) - set(values.tolist()):
        raise BadInput(f"y_test has the label {min(unseen)!r}, which y_train lacks; use the same labels in both")
    if source.names and values.max() >= len(source.names):
        raise BadInput(f"label {values.max()} has no class name; only {len(source.names)} are listed")

    labels, test_labels = np.searchsorted(values, known.targets), np.searchsorted(values, test.targets)
    kept, held_out = split_by_class(labels, min(VALIDATION_SHARE, MAX_VALIDATION_IMAGES / len(labels)), split_seed)
    if not len(held_out) or not len(test_labels):
        if not (wanted and whole):
            raise BadInput(f"{len(kept)} training images are too few to hold some out; give at least 5 of a class")
        held_out, test, test_labels = kept, known, labels
    images, test_images, input_map = _encoded(name, known.inputs, test.inputs, wanted)
    digest = hashlib.sha256(str(images.shape).encode())
    for array in (images, labels, test_images, test_labels):
        digest.update(array.data)
    # The split goes by position, so only the very data that a model was made with has the rows that it never saw.
    foreign = bool(whole and wanted and wanted.sha256 not in (None, digest.hexdigest())) or test is known
    if foreign and whole:
        test_images = (
            input_map.encode(whole.inputs) if input_map else _encoded(name, whole.inputs, whole.inputs[:1], wanted)[0]
        )
        test_labels = np.searchsorted(values, whole.targets)
    classes = tuple(source.names[value] if source.names else str(value) for value in values.tolist())
    parts = (
        Samples(images[kept], labels[kept]),
        Samples(images[held_out], labels[held_out]),
        Samples(test_images, test_labels),
    )
    facts = digest.hexdigest(), split_seed, source.mirror_keeps_label, input_map, source.columns, labelled, foreign
    return Dataset(name, classes, *parts, *facts)


def _samples(inputs: NDArray[Any], labels: NDArray[Any] | None, part: str, wanted: Wanted | None) -> Samples:
    inputs = laid_out(inputs, f"x_{part}", wanted)
    if inputs.dtype.kind == "f" and not np.isfinite(inputs).all():
        raise BadInput(f"x_{part} has values that are not finite; replace or remove those")
    return Samples(
        inputs, np.zeros(len(inputs), np.int64) if labels is None else _as_labels(labels, len(inputs), f"y_{part}")
    )


def _encoded(
    name: str, known: NDArray[Any], test: NDArray[Any], wanted: Wanted | None
) -> tuple[Codes, Codes, InputMap | None]:
    shape, input_map = Shape(*known.shape[1:]), wanted and wanted.input_map
    if wanted and wanted.shape not in (None, shape) and (wanted.settled or wanted.shape != (1, 1, shape.size)):
        raise BadInput(f"the model takes images of {wanted.shape}, but {name} has {shape}")
    takes_pixels = bool(wanted and wanted.settled and not input_map)
    faint = known.dtype.kind == "f" and known.max() < _FAINTEST_IMAGES and ((known[:100] * 255 + 0.01) % 1).max() > 0.02
    if not input_map and (takes_pixels or (shape.pixels > 1 and not faint)):
        if (pixels := as_pixels(known)) is not None and (test_pixels := as_pixels(test)) is not None:
            return pixels, test_pixels, None
        if takes_pixels:
            raise BadInput(
                f"{name} has values from {min(known.min(), test.min()):g} to {max(known.max(), test.max()):g}; "
                "this model takes pixels, as whole numbers from 0 to 255 or floats from 0 to 1"
            )
    input_map = input_map or fitted_map(known)
    return input_map.encode(known), input_map.encode(test), input_map


def split_by_class(labels: Integers, share: float, seed: int) -> tuple[Integers, Integers]:
    """Shuffled indices to keep and to hold out, with `share` of each class held out."""
    order = np.random.RandomState(seed).permutation(len(labels))  # NumPy never changes this generator's stream
    held_out = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        held_out[members[: round(share * len(members))]] = True
    return order[~held_out], order[held_out]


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
        raise BadInput(
            f"{what} must hold whole numbers or text, one class for each sample; for a table, see --label-column"
        )
    return array.astype(np.int64)
