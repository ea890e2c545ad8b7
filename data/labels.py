"""What a file's labels are for: which task they pose, and each sample's target under it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.network import Integers
from ..core.tasks import TASKS, Anomaly, Classify, Regress, Targets, Task
from ..core.tasks.anomaly import ANOMALOUS, NORMAL
from ..core.tasks.regress import value_strata

MAX_CLASSES = 1000
_FEW_VALUES = 10  # so few different numbers may always be classes
_FEWEST_OF_A_CLASS = 3  # a label that fewer samples have looks like a measurement


@dataclass(frozen=True)
class TaskChoice:
    """What the user said with `--task` and `--normal`."""

    kind: str | None = None
    normal: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", self.kind and self.kind.lower())
        if self.kind not in (None, *TASKS):
            raise BadInput(f"no --task {self.kind!r}; choose one of {', '.join(TASKS)}")
        if self.normal is not None and self.kind != Anomaly.kind:
            raise BadInput("--normal belongs to --task anomaly; add that, or leave it out")

    def for_model(self, task: Task) -> "TaskChoice":
        """A model's task is settled, so the user can at most repeat it."""
        own = task.outputs[0]
        if self.kind not in (None, own.kind):
            raise BadInput(f"the model was made for --task {own.kind}; leave out --task {self.kind}")
        if isinstance(own, Anomaly):
            return TaskChoice(own.kind, self.normal if self.normal is not None else own.normal or None)
        return TaskChoice(own.kind)


class Labels(NamedTuple):
    """The labels of the samples to learn from, and of the test part if the file has one."""

    known: NDArray[Any]
    test: NDArray[Any] | None
    class_names: tuple[str, ...] = ()
    """The name of each label, where the format numbers its classes."""
    column_names: tuple[str, ...] = ()


class Posed(NamedTuple):
    task: Task
    """A regressor's scales are still to be fitted, as only the training part may set them."""
    known: Targets
    test: Targets | None
    strata: Integers
    """The groups of `known` that a split keeps in proportion."""
    classes: dict[str, int] | None = None
    """How many samples have each label, in both parts together."""


def posed(labels: Labels, choice: TaskChoice) -> Posed:
    kind = choice.kind or _likely_kind(labels.known)
    if kind == Regress.kind:
        return _regression(labels)
    found = _classification(labels)
    return found if kind == Classify.kind else _anomalies(found, choice.normal)


def _likely_kind(labels: NDArray[Any]) -> str:
    """Text and a few much-repeated whole numbers are classes, and many fractions are values. All else is asked."""
    labels = _without_one_hot(labels)
    if labels.dtype.kind not in "iuf":
        return Classify.kind
    counts = np.unique(labels, return_counts=True)[1]
    is_whole = not np.isfinite(labels).all() or not (labels % 1).any()
    is_few = len(counts) <= _FEW_VALUES
    if not is_whole and not is_few:
        return Regress.kind
    if labels.ndim > 1:
        raise BadInput("each sample has several labels; if they are values to predict, add --task regress")
    if is_whole and (is_few or (counts < _FEWEST_OF_A_CLASS).sum() < len(counts) / _FEW_VALUES):
        return Classify.kind
    raise BadInput(
        f"the labels are {len(counts):,} different numbers, which could be values or classes; "
        "add --task regress or --task classify"
    )


def _regression(labels: Labels) -> Posed:
    def values(array: NDArray[Any]) -> Targets:
        if array.dtype.kind not in "biuf" or array.ndim > 2 or not np.isfinite(array).all():
            raise BadInput("a regressor needs one finite number or one row of them for each sample; check the labels")
        return array.reshape(len(array), -1).astype(np.float64)

    known = values(labels.known)
    test = None if labels.test is None else values(labels.test)
    count = known.shape[1]
    if test is not None and test.shape[1] != count:
        raise BadInput(f"y_train has {count} targets and y_test {test.shape[1]}; give both the same")
    names = labels.column_names if len(labels.column_names) == count and all(labels.column_names) else _numbered(count)
    return Posed(Regress(names, (0.0,) * count, (1.0,) * count), known, test, value_strata(known))


def _numbered(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{number}" for number in range(count))


def _classification(labels: Labels) -> Posed:
    values, known = np.unique(_class_labels(labels.known), return_inverse=True)
    if len(values) > MAX_CLASSES:
        raise BadInput(
            f"the data has {len(values):,} different labels, and a classifier takes up to {MAX_CLASSES:,}; "
            "for values to predict, use --task regress"
        )
    if labels.class_names and values.max() >= len(labels.class_names):
        raise BadInput(f"label {values.max()} has no class name; only {len(labels.class_names)} are listed")
    test = None
    if labels.test is not None:
        test_labels = _class_labels(labels.test)
        if unseen := set(test_labels.tolist()) - set(values.tolist()):
            raise BadInput(f"y_test has the label {min(unseen)!r}, which y_train lacks; use the same labels in both")
        test = np.searchsorted(values, test_labels)
    names = tuple(labels.class_names[value] if labels.class_names else str(value) for value in values.tolist())
    counts = np.bincount(known if test is None else np.concatenate([known, test])).tolist()
    task = Classify(names, name="".join(labels.column_names[:1]))
    return Posed(task, known, test, known, dict(zip(names, counts, strict=True)))


def _anomalies(found: Posed, normal: str | None) -> Posed:
    assert isinstance(found.task, Classify)
    classes = found.task.classes
    number = int(np.bincount(found.known).argmax()) if normal is None else _normal_class(classes, normal)

    def targets(numbers: Targets) -> Targets:
        return np.where(numbers == number, NORMAL, ANOMALOUS)

    test = None if found.test is None else targets(found.test)
    return found._replace(task=Anomaly(classes[number], name=found.task.name), known=targets(found.known), test=test)


def _normal_class(classes: Sequence[str], normal: str) -> int:
    if normal in classes:
        return classes.index(normal)
    alike = [number for number, name in enumerate(classes) if name.casefold() == normal.casefold()]
    if len(alike) != 1:
        raise BadInput(f"the data has no class {normal!r}; give --normal one of {', '.join(classes[:20])}")
    return alike[0]


def _without_one_hot(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        return array.argmax(axis=1)
    return array


def _class_labels(array: NDArray[Any]) -> NDArray[Any]:
    array = _without_one_hot(array)
    if array.ndim != 1:
        raise BadInput(f"the labels have the shape {array.shape}; a classifier needs one for each sample")
    if array.dtype.kind in "SU":
        return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise BadInput("labels must be finite numbers or text; for a table, see --label-column")
    return array if (array % 1).any() else array.astype(np.int64)
