"""From what a reader gives to a dataset: its task, split, encoding and hash."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import NARROW_BITS, Encoding, Numbers, Pixels
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.model import SPLIT_VERSION
from ..core.network import Integers
from ..core.tasks import Anomaly, Classify, Regress, Targets, Task
from ..core.tasks.anomaly import NORMAL
from .anomalies import for_detector
from .arrays import Wanted, laid_out
from .choice import DataChoice
from .dataset import Dataset
from .labels import Labels, Posed, TaskChoice, posed
from .parts import Samples
from .relatives import Blocks, find_blocks
from .scaling import fitted_encoding, fitted_pixels
from .source import Source
from .splits import Split, first_split, given_split, honest_split
from .summary import DataRead
from .units import require_units, usual_values

_ROOM_FOR_ANOMALIES = 0.5  # of the normal range, on each side of it


def build_dataset(name: str, source: Source, split_seed: int, wanted: Wanted | None, choice: DataChoice) -> Dataset:
    """Without labels, all samples are of one class until a model gives them its own, or are all normal."""
    problem = _problem(name, source, wanted, choice.task)
    whole = _samples(source.x_train, problem.known, "train", wanted)
    own_test = None
    if source.x_test is not None and problem.test is not None:
        own_test = _samples(source.x_test, problem.test, "test", wanted)
    _require_shapes(name, whole, own_test, wanted)

    has_first_split = bool(wanted and wanted.has_first_split)
    blocks = Blocks(None)
    if has_first_split:
        known, split = first_split(problem.strata, split_seed, needs_test=own_test is None)
    else:
        blocks, split = _split(source, whole, problem, split_seed, needs_test=own_test is None)
        known = np.concatenate([split.train, split.validation])
    is_too_small = not len(split.validation) or (own_test is None and not len(split.test))
    if is_too_small and not wanted:
        _refuse_too_few(name, len(whole.targets), blocks)

    task = problem.task
    if isinstance(task, Regress):
        task = Regress.fitted(task.targets, whole.targets[split.train])
    encoding = wanted and wanted.encoding
    is_new = encoding is None
    if encoding is None:
        encoding = _new_encoding(whole, own_test, known, problem, is_imported=bool(wanted))
        encoding = replace(encoding, columns=source.columns)
    scaled = _scaled(name, encoding, whole)
    test = _scaled(name, encoding, own_test) if own_test else scaled.take(split.test)
    if has_first_split:
        sha256 = _first_digest(encoding, scaled.take(known), test)
    else:
        sha256 = _digest(source, problem, [whole, *filter(None, [own_test])], split)
    is_foreign = bool(wanted and wanted.sha256 not in (None, sha256))
    if not (choice.any_units or source.has_fixed_units):
        if is_foreign:
            _require_units(name, whole, scaled, encoding, task)
        if own_test and (is_new or is_foreign):
            _require_units(f"the test part of {name}", own_test, test, encoding, task)

    # Only the very data that a model was made with has the samples that it never saw in their places.
    tests_on_all = own_test is None and (is_foreign or is_too_small)
    test = scaled if tests_on_all else test
    train = scaled.take(split.train)
    validation = scaled.take(split.validation) if len(split.validation) else train
    sizes = {"train": len(train.targets), "validation": len(split.validation), "test": len(test.targets)}
    read = _summary(source, problem, whole, {"test": len(test.targets)} if tests_on_all else sizes, blocks)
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
        split_version=wanted.split_version if wanted else SPLIT_VERSION,
        mirror_keeps_label=source.mirror_keeps_label,
        labelled=source.y_train is not None,
        tests_on_all=tests_on_all,
        read=read,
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
    problem = posed(Labels(source.y_train, source.y_test, source.class_names, source.label_names), choice)
    if not wanted and isinstance(problem.task, Classify) and problem.task.width < 2:
        raise BadInput(
            "the data has 1 different label, and a classifier needs at least 2; "
            "if all of its samples are normal, use --task anomaly"
        )
    return problem


def _samples(inputs: NDArray[Any], targets: Targets, part: str, wanted: Wanted | None) -> Samples:
    """The inputs are still in the user's units."""
    inputs = laid_out(inputs, f"x_{part}", wanted)
    is_table = inputs.shape[1:3] == (1, 1)
    if inputs.dtype.kind == "f" and (np.isinf(inputs) if is_table else ~np.isfinite(inputs)).any():
        raise BadInput(f"x_{part} has values that are not finite; replace or remove those")
    if len(targets) != len(inputs):
        raise BadInput(f"y_{part} has {len(targets)} labels; it needs one label for each of the {len(inputs)} samples")
    return Samples(inputs, targets)


def _require_shapes(name: str, whole: Samples, test: Samples | None, wanted: Wanted | None) -> None:
    shape = Shape(*whole.inputs.shape[1:])
    if test and (test_shape := Shape(*test.inputs.shape[1:])) != shape:
        raise BadInput(f"training samples are {shape} but test samples are {test_shape}; give both one size")
    if wanted and wanted.shape not in (None, shape) and (wanted.encoding or wanted.shape != (1, 1, shape.size)):
        raise BadInput(f"the model takes inputs of {wanted.shape}, but {name} has {shape}")


def _split(source: Source, whole: Samples, problem: Posed, seed: int, *, needs_test: bool) -> tuple[Blocks, Split]:
    if source.validation_count:
        return Blocks(None), given_split(len(whole.targets), source.validation_count, seed)
    values = whole.targets if isinstance(problem.task, Regress) else None
    blocks = Blocks(None) if source.is_benchmark else find_blocks(source, whole.inputs, problem.strata, values)
    return blocks, honest_split(problem.strata, blocks.numbers, seed, needs_test=needs_test)


def _refuse_too_few(name: str, count: int, blocks: Blocks) -> None:
    if blocks.numbers is None:
        raise BadInput(f"{count} training samples are too few to hold some out; give at least 5 of a class")
    raise BadInput(
        f"{name} has too few independent samples to hold some out, as these stay together: "
        f"{', '.join(blocks.reasons)}; give at least 3 different groups or samples of a class"
    )


def _new_encoding(whole: Samples, test: Samples | None, known: Integers, problem: Posed, is_imported: bool) -> Encoding:
    """Only the training and validation samples set its numbers."""
    is_detector = isinstance(problem.task, Anomaly)
    known = known[whole.targets[known] == NORMAL] if is_detector else known
    values = whole.inputs[known]
    encoding = fitted_pixels(whole.inputs, *([test.inputs] if test else []))
    if encoding:
        values = encoding.scaled(values)
    elif is_detector:
        encoding = fitted_encoding(values, headroom=_ROOM_FOR_ANOMALIES)
    else:
        encoding = fitted_encoding(values, is_imported=is_imported)
    return replace(encoding, usual=usual_values(values, problem.strata[known]))


def _scaled(name: str, encoding: Encoding, samples: Samples) -> Samples:
    try:
        return Samples(encoding.scaled(samples.inputs), samples.targets)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from error


def _require_units(what: str, raw: Samples, scaled: Samples, encoding: Encoding, task: Task) -> None:
    """A detector's anomalies may lie anywhere, and so may its samples that have no labels."""
    values = scaled.inputs if isinstance(encoding, Pixels) else raw.inputs
    if isinstance(task, Anomaly):
        values = values[(raw.targets == NORMAL) & bool(task.normal)]
    require_units(what, values, encoding)


def _digest(source: Source, problem: Posed, parts: list[Samples], split: Split) -> str:
    """Covers the values as the files hold them, what they are called, and how they were read and split."""
    columns = source.columns
    facts = {
        "classes": problem.classes,
        "columns": columns and [columns.names[place].casefold() for place in (*columns.features, *columns.labels)],
        "categories": columns and [categories.values for categories in columns.categories],
    }
    digest = hashlib.sha256(json.dumps(facts).encode())
    for array in (*(array for part in parts for array in part), *split):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _first_digest(encoding: Encoding, known: Samples, test: Samples) -> str:
    """The hash that models of formats 1 and 2 hold."""
    digest = hashlib.sha256(str(known.inputs.shape).encode())
    narrow = encoding.with_bits(NARROW_BITS) if isinstance(encoding, Numbers) else encoding
    for part in (known, test):
        digest.update(np.ascontiguousarray(narrow.rounded(part.inputs)).data)
        digest.update(np.ascontiguousarray(part.targets).data)
    return digest.hexdigest()


def _summary(source: Source, problem: Posed, whole: Samples, split: dict[str, int], blocks: Blocks) -> DataRead:
    shape = Shape(*whole.inputs.shape[1:])
    return DataRead(
        label=None if source.y_train is None else source.label_title,
        classes=problem.classes or {},
        shape=(shape.height, shape.width, shape.channels),
        size=shape.size,
        samples=len(whole.targets) + (0 if source.x_test is None else len(source.x_test)),
        split=split,
        kept_together=blocks.reasons if len(split) > 1 else (),
        left_out=source.left_out,
    )
