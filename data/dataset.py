"""A set of samples and their targets, split three ways."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Columns, Encoding, Pixels, Scaled
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.model import SPLIT_VERSION
from ..core.network import Integers
from ..core.tasks import Anomaly, Classify, Figures, Metric, Regress, Scores, Targets, Task
from ..core.tasks.anomaly import NORMAL
from .anomalies import for_detector
from .arrays import Wanted, as_pixels, fitted_encoding, laid_out
from .labels import Labels, Posed, TaskChoice, posed
from .parts import Samples

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.15
MAX_VALIDATION_SAMPLES = 5000
_FAINTEST_IMAGES = 0.5  # floats that all lie below this are no pixels, and 8 bits of 0 to 1 would flatten them
_ROOM_FOR_ANOMALIES = 0.5  # of the normal range, on each side of it


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Every choice is made on `validation`; `test` is only ever reported."""

    name: str
    task: Task
    encoding: Encoding
    """How the inputs were scaled. A model's may have more bits."""
    train: Samples
    validation: Samples
    test: Samples
    sha256: str
    split_seed: int
    split_version: int = SPLIT_VERSION
    mirror_keeps_label: bool = False
    labelled: bool = True
    tests_on_all: bool = False
    """For data without a test part, other than a model was made with: `test` is then every sample."""

    @property
    def shape(self) -> Shape:
        return Shape(*self.train.inputs.shape[1:])

    @cached_property
    def metric(self) -> Metric:
        """The figure by which networks are chosen for this data."""
        return self.task.metric(self.validation.targets, self.labelled)

    def figures(self, scores: Scores, targets: Targets) -> Figures:
        return self.task.figures(scores, targets, self.labelled)

    def measure(self, scores: Scores, targets: Targets) -> float:
        """The metric's value."""
        value = self.figures(scores, targets)[self.metric.key]
        assert isinstance(value, float)
        return value

    def for_model(self, task: Task, float_scores: Callable[[Scaled], Scores]) -> "Dataset":
        """The same data with a model's task. Without labels, the targets are the float network's own answers."""
        own, labelled = task.outputs[0], self.task
        if isinstance(own, Anomaly):
            return replace(self, task=task)
        if not self.labelled:
            return self._retargeted(task, lambda part: task.answers(float_scores(part.inputs)))
        if isinstance(own, Classify) and isinstance(labelled, Classify):
            numbers = self._class_numbers(labelled.classes, own.classes)
            return self._retargeted(task, lambda part: numbers[part.targets])
        if (own.kind, own.width) != (labelled.kind, labelled.width):
            raise BadInput(
                f"the model predicts {own.width} values, and {self.name} has {labelled.width} for each sample; "
                "give the data that it was trained on"
            )
        return replace(self, task=task)

    def _retargeted(self, task: Task, targets: Callable[[Samples], Targets]) -> "Dataset":
        train, validation, test = (
            Samples(part.inputs, targets(part)) for part in (self.train, self.validation, self.test)
        )
        return replace(self, task=task, train=train, validation=validation, test=test)

    def _class_numbers(self, ours: tuple[str, ...], classes: tuple[str, ...]) -> Integers:
        """Each of our classes' place in `classes`. Where one side only counts its classes, they match by position."""
        counted = tuple(map(str, range(len(classes))))
        spellings = {name.casefold(): name for name in classes}
        matched = [name if name in classes else spellings.get(name.casefold()) for name in ours]
        if None not in matched:
            return np.array([classes.index(name) for name in matched])
        if len(ours) == len(classes) and counted in (ours, classes) and not set(ours) & set(classes):
            return np.arange(len(classes))
        stranger = next(name for name in ours if name not in classes)
        raise BadInput(
            f"{self.name} has the class {stranger!r}, which the model lacks; give the data that it was trained on"
        )


class Source(NamedTuple):
    """Arrays as a file holds them. `names` maps a label to its class name where the format has one."""

    x_train: NDArray[Any]
    y_train: NDArray[Any] | None
    x_test: NDArray[Any] | None
    y_test: NDArray[Any] | None
    names: tuple[str, ...] = ()
    mirror_keeps_label: bool = False
    columns: Columns | None = None


def build_dataset(
    name: str, source: Source, split_seed: int, wanted: Wanted | None = None, choice: TaskChoice | None = None
) -> Dataset:
    """Without labels, all samples are of one class until a model gives them its own, or are all normal."""
    choice = choice or TaskChoice()
    choice = choice.for_model(wanted.task) if wanted and wanted.task else choice
    labelled = source.y_train is not None
    problem = _problem(name, source, wanted, choice)
    known, strata, whole = _samples(source.x_train, problem.known, "train", wanted), problem.strata, None
    if source.x_test is None or problem.test is None:
        whole = known
        kept, held_out = split_by_class(strata, TEST_SHARE, split_seed)
        known, test, strata = whole.take(kept), whole.take(held_out), strata[kept]
    else:
        test = _samples(source.x_test, problem.test, "test", wanted)
    if known.inputs.shape[1:] != test.inputs.shape[1:]:
        sizes = (Shape(*part.inputs.shape[1:]) for part in (known, test))
        raise BadInput("training samples are {} but test samples are {}; give both one size".format(*sizes))

    kept, held_out = split_by_class(strata, min(VALIDATION_SHARE, MAX_VALIDATION_SAMPLES / len(strata)), split_seed)
    if not len(held_out) or not len(test.targets):
        if not (wanted and whole):
            raise BadInput(f"{len(kept)} training samples are too few to hold some out; give at least 5 of a class")
        held_out, test = kept, known
    is_all_tested = test is known
    task = problem.task
    if isinstance(task, Regress):
        task = Regress.fitted(task.targets, known.targets[kept])
    encoding = _encoding(name, known, test, wanted, task)
    encoding = replace(encoding, columns=encoding.columns or source.columns)
    known, test = (Samples(_scaled(encoding, part.inputs), part.targets) for part in (known, test))
    sha256 = _digest(encoding, known, test)
    # The split goes by position, so only the very data that a model was made with has the rows that it never saw.
    is_all_tested |= bool(whole and wanted and wanted.sha256 not in (None, sha256))
    if is_all_tested and whole:
        test = Samples(_scaled(encoding, whole.inputs), whole.targets)
    train, validation = known.take(kept), known.take(held_out)
    if isinstance(task, Anomaly):
        train, validation = for_detector(train, validation, split_seed)
    return Dataset(
        name=name,
        task=task,
        encoding=encoding,
        train=train,
        validation=validation,
        test=test,
        sha256=sha256,
        split_seed=split_seed,
        mirror_keeps_label=source.mirror_keeps_label,
        labelled=labelled,
        tests_on_all=is_all_tested,
    )


def _problem(name: str, source: Source, wanted: Wanted | None, choice: TaskChoice) -> Posed:
    if source.y_train is None:
        if not wanted and choice.kind != Anomaly.kind:
            raise BadInput(
                f"{name} has no labels, which training needs; add y_train, a label column or a folder for each class. "
                "If all of its samples are normal, use --task anomaly"
            )
        known = np.zeros(len(source.x_train), np.int64)
        test = None if source.x_test is None else np.zeros(len(source.x_test), np.int64)
        return Posed(Anomaly() if choice.kind == Anomaly.kind else Classify(("0",)), known, test, known)
    columns = source.columns
    label_names = (columns.names[columns.label],) if columns else ()
    problem = posed(Labels(source.y_train, source.y_test, source.names, label_names), choice)
    if not wanted and isinstance(problem.task, Classify) and problem.task.width < 2:
        raise BadInput(
            "the data has 1 different label, and a classifier needs at least 2; "
            "if all of its samples are normal, use --task anomaly"
        )
    return problem


def _samples(inputs: NDArray[Any], targets: Targets, part: str, wanted: Wanted | None) -> Samples:
    inputs = laid_out(inputs, f"x_{part}", wanted)
    if inputs.dtype.kind == "f" and not np.isfinite(inputs).all():
        raise BadInput(f"x_{part} has values that are not finite; replace or remove those")
    if len(targets) != len(inputs):
        raise BadInput(f"y_{part} has {len(targets)} labels; it needs one label for each of the {len(inputs)} samples")
    return Samples(inputs, targets)


def _encoding(name: str, known: Samples, test: Samples, wanted: Wanted | None, task: Task) -> Encoding:
    values, shape = known.inputs, Shape(*known.inputs.shape[1:])
    settled = wanted and wanted.encoding
    if wanted and wanted.shape not in (None, shape) and (settled or wanted.shape != (1, 1, shape.size)):
        raise BadInput(f"the model takes inputs of {wanted.shape}, but {name} has {shape}")
    if settled and not isinstance(settled, Pixels):
        return settled
    are_pixels = shape.pixels > 1 or settled
    are_pixels = are_pixels and as_pixels(values) is not None and as_pixels(test.inputs) is not None
    if settled and not are_pixels:
        raise BadInput(
            f"{name} has values from {min(values.min(), test.inputs.min()):g} to "
            f"{max(values.max(), test.inputs.max()):g}; "
            "this model takes pixels, as whole numbers from 0 to 255 or floats from 0 to 1"
        )
    if settled or (are_pixels and not _is_faint(values)):
        return settled or Pixels()
    if isinstance(task, Anomaly):
        return fitted_encoding(values[known.targets == NORMAL], headroom=_ROOM_FOR_ANOMALIES)
    return fitted_encoding(values, is_imported=bool(wanted))


def _is_faint(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f" or values.max() >= _FAINTEST_IMAGES:
        return False
    return bool(((values[:100] * 255 + 0.01) % 1).max() > 0.02)


def _scaled(encoding: Encoding, values: NDArray[Any]) -> Scaled:
    pixels = as_pixels(values) if isinstance(encoding, Pixels) else None
    return encoding.scaled(values if pixels is None else pixels)


def _digest(encoding: Encoding, known: Samples, test: Samples) -> str:
    digest = hashlib.sha256(str(known.inputs.shape).encode())
    narrow = encoding if isinstance(encoding, Pixels) else encoding.with_bits(8)  # type: ignore[attr-defined]
    for part in (known, test):
        digest.update(narrow.rounded(part.inputs).data)
        digest.update(np.ascontiguousarray(part.targets).data)
    return digest.hexdigest()


def split_by_class(labels: Integers, share: float, seed: int) -> tuple[Integers, Integers]:
    """Shuffled indices to keep and to hold out, with `share` of each class held out."""
    order = np.random.RandomState(seed).permutation(len(labels))  # NumPy never changes this generator's stream
    held_out = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = np.flatnonzero(labels[order] == label)
        held_out[members[: round(share * len(members))]] = True
    return order[~held_out], order[held_out]
