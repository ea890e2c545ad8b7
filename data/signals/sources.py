"""From a log, an array or a folder's files to the windows that a dataset is built from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.encoding import Sound
from ...core.errors import BadInput
from ...core.system.progress import Progress
from ...core.tasks import Anomaly
from ..arrays import Wanted, require_size
from ..choice import DataChoice
from ..labels import are_values
from ..layout import LayoutChoice, in_samples
from ..numpy_files import read_arrays
from ..source import Source
from ..summary import LeftOut, counted
from .recording import Recording, names_background, require_one_unit, require_signal, runs
from .sound_files import DITHER, SOUND_SUFFIXES, read_sounds
from .windows import Cutting, Parts, chosen_cutting, required_cutting, windowed


class Filed(NamedTuple):
    """A recording's file, and what its folders say about it."""

    path: Path
    label: Any
    group: str | None


def is_log(layout: LayoutChoice, wanted: Wanted | None) -> bool:
    """Whether a table's rows are the steps of a recording."""
    if wanted and wanted.shape and wanted.columns:
        return wanted.shape.pixels > 1 and len(wanted.columns.input_columns) == wanted.shape.channels
    is_signal = wanted and wanted.shape and wanted.shape.height == 1 < wanted.shape.width
    takes_stream = wanted and wanted.encoding and (wanted.encoding.hop or (is_signal and layout.hop))
    return layout.window is not None or bool(takes_stream)


def holds_recordings(values: NDArray[Any], layout: LayoutChoice, wanted: Wanted | None) -> bool:
    """Whether an array has yet to be cut into windows. Sound is cut only where it comes from its own files."""
    if wanted and wanted.shape and wanted.encoding:
        if not (wanted.encoding.hop or layout.cuts) or isinstance(wanted.encoding, Sound) or wanted.shape.pixels == 1:
            return False
        sides = sorted(side for side in values.shape[1:] if side > 1)
        are_flat_windows = wanted.resizes and sides == [wanted.shape.size]
        return not are_flat_windows and sides != sorted(side for side in wanted.shape if side > 1)
    if (window := in_samples(layout.window, "--window")) is None:
        return False
    if values.ndim == 1 or (values.ndim == 2 and layout.channels):
        return True
    if values.ndim == 3 and layout.channels:
        return values.shape[2 if layout.channels == "first" else 1] != window
    return max(values.shape[1:]) != window


def log_source(path: Path, choice: DataChoice, wanted: Wanted | None) -> Source:
    from ..tables.logs import read_log

    cutting = required_cutting(choice.layout, wanted)
    recordings, table = read_log(path, choice, wanted, wanted and wanted.columns, has_labels=True)
    return _described(_checked_windows(Parts(recordings), cutting, choice, table.group_title), [table])


def array_source(path: Path, arrays: Source, choice: DataChoice, wanted: Wanted | None) -> Source:
    """Arrays that hold no recordings to cut come back as they are."""
    if not holds_recordings(arrays.x_train, choice.layout, wanted):
        return arrays
    cutting = required_cutting(choice.layout, wanted)

    def recordings(name: str, values: NDArray[Any], labels: Any, groups: Any = None) -> list[Recording]:
        return array_recordings(f"{name} of {path}", values, labels, groups, choice, wanted)

    count = len(arrays.x_train) - arrays.validation_count
    own, held = (None, None) if arrays.y_train is None else np.split(arrays.y_train, [count])
    parts = Parts(
        recordings("x_train", arrays.x_train[:count], own, None if arrays.groups is None else arrays.groups.ravel()),
        recordings("x_val", arrays.x_train[count:], held) if arrays.validation_count else (),
        () if arrays.x_test is None else recordings("x_test", arrays.x_test, arrays.y_test),
    )
    source = _checked_windows(parts, cutting, choice, arrays.group_title)
    incomplete = _incomplete([part for part in (arrays.x_train, arrays.x_test) if part is not None])
    return replace(source, label_title=arrays.label_title, left_out=arrays.left_out + source.left_out + incomplete)


def array_recordings(
    name: str,
    values: NDArray[Any],
    labels: NDArray[Any] | None,
    groups: NDArray[Any] | None,
    choice: DataChoice,
    wanted: Wanted | None,
) -> list[Recording]:
    """The first axis counts either the steps of one log, or recordings of equal length."""
    layout = choice.layout
    if values.ndim == 2 and wanted and wanted.shape and wanted.encoding:
        are_several = wanted.shape.channels == 1 < values.shape[1]
    else:
        has_long_rows = values.ndim == 2 and values.shape[1] >= required_cutting(layout, wanted).window
        are_several = values.ndim > 2 or (has_long_rows and not layout.channels)
    are_targets = labels is not None and are_values(labels, choice.task)
    if not are_several:
        steps = _in_steps(name, values, layout, wanted, has_steps_first=labels is not None)
        return runs(name, steps, labels, are_targets, groups=groups)
    found = []
    for index, each in enumerate(values):
        steps = _in_steps(name, each, layout, wanted)
        repeated = None if labels is None else np.broadcast_to(labels[index], (len(steps), *labels.shape[1:]))
        group = (name, index) if groups is None else groups[index].item()
        found += [
            replace(run, group=group) for run in runs(f"recording {index + 1} in {name}", steps, repeated, are_targets)
        ]
    return found


def folder_source(
    parts: Sequence[Sequence[Filed]], choice: DataChoice, wanted: Wanted | None, progress: Progress
) -> Source:
    """`parts` has the files for training, validation and testing. They are all sounds, all arrays or all tables."""
    files = [file for part in parts for file in part]
    paths = [file.path for file in files]
    first = files[0]
    if choice.layout.sides:
        raise BadInput(f"--size is for pictures, and {first.path} is a recording; give its length with --window")
    tables: list[Source] = []
    incomplete: tuple[LeftOut, ...] = ()
    cutting = None
    if first.path.suffix.lower() in SOUND_SUFFIXES:
        background = {file.path for file in files if names_background(file.label)}
        sounds, cutting = read_sounds(paths, choice.layout, wanted, progress, background)
        of_file = [[sound] for sound in sounds]
    else:
        require_size(first.path.parent, sum(path.stat().st_size for path in paths))
        if first.path.suffix.lower() == ".npy":
            arrays = [_in_steps(str(path), read_arrays(path).x_train, choice.layout, wanted) for path in paths]
            of_file = [runs(str(path), steps, None, False) for path, steps in zip(paths, arrays, strict=True)]
            incomplete = _incomplete(arrays)
        else:
            of_file, tables = _read_logs(paths, choice, wanted, progress, has_labels=first.label is None)
    of_file = [[_filed(each, file) for each in recordings] for recordings, file in zip(of_file, files, strict=True)]
    edges = pairwise(accumulate(map(len, parts), initial=0))
    recordings = Parts(*([each for some in of_file[start:end] for each in some] for start, end in edges))
    cutting = cutting or chosen_cutting(choice.layout, wanted, None) or _whole(recordings.every, choice.layout)
    group_title = tables[0].group_title if tables else ""
    if not group_title and first.group is not None:
        group_title = "the folders inside a class"
    source = _described(_checked_windows(recordings, cutting, choice, group_title), tables)
    source = replace(source, left_out=source.left_out + incomplete)
    return source if first.label is None else replace(source, label_title="the folders' names")


def _read_logs(
    paths: Sequence[Path], choice: DataChoice, wanted: Wanted | None, progress: Progress, has_labels: bool
) -> tuple[list[list[Recording]], list[Source]]:
    """Each file's recordings and its rows. The largest file sets the columns of all."""
    from ..tables.logs import read_log

    largest_path = max(paths, key=lambda path: path.stat().st_size)
    largest = read_log(largest_path, choice, wanted, wanted and wanted.columns, has_labels).table
    logs = []
    for path in paths:
        progress("Reading the recordings", len(logs) / len(paths))
        logs.append(read_log(path, choice, wanted, largest.columns, has_labels))
        if (logs[-1].table.y_train is None) != (largest.y_train is None):
            raise BadInput(f"{path} and the other recordings must all have a label column, or all lack one")
        if (logs[-1].recordings[0].targets is None) != (logs[0].recordings[0].targets is None):
            raise BadInput(
                f"of {paths[0]} and {path}, one seems to have classes and the other values to predict; "
                "add --task regress or --task classify"
            )
    return [log.recordings for log in logs], [
        replace(largest, x_train=largest.x_train[:0]),
        *(log.table for log in logs),
    ]


def _filed(recording: Recording, file: Filed) -> Recording:
    """All that comes from one file stays together, unless a column groups its rows."""
    group = recording.group if recording.group is not None else file.group or file.path
    return replace(recording, label=recording.label if file.label is None else file.label, group=group)


def _whole(recordings: Sequence[Recording], layout: LayoutChoice) -> Cutting:
    """Without `--window`, recordings of one length are each a window."""
    lengths = [len(each.values) for each in recordings]
    if len(set(lengths)) != 1 or lengths[0] < 2:
        shortest = f"; {recordings[int(np.argmin(lengths))].name} has only {min(lengths):,} samples" if lengths else ""
        raise BadInput(f"the recordings are not of one length{shortest}. Say with --window how many make one input")
    return Cutting(lengths[0], in_samples(layout.hop, "--hop"))


def _checked_windows(parts: Parts, cutting: Cutting, choice: DataChoice, group_title: str) -> Source:
    first = parts.train[0]
    if odd := next((each for each in parts.every if each.values.shape[1] != first.values.shape[1]), None):
        raise BadInput(
            f"{odd.name} has {counted(odd.values.shape[1], 'channel')}, and {first.name} has "
            f"{first.values.shape[1]}; give all the same, or see --channels"
        )
    # To a detector, a flat or a huge recording may be the very fault to find.
    if not choice.any_units and choice.task.kind != Anomaly.kind:
        judged = list(filter(cutting.fits, parts.every))
        for recording in judged:
            require_signal(recording, DITHER if cutting.sample_rate else 0)
        if not cutting.sample_rate:
            require_one_unit(judged)
    source = windowed(parts, cutting, group_title, choice.divides)
    return replace(source, has_fixed_units=bool(cutting.sample_rate), channels_first=choice.layout.channels == "first")


def _incomplete(arrays: Sequence[NDArray[Any]]) -> tuple[LeftOut, ...]:
    count = sum(int(np.isnan(each).sum()) for each in arrays)
    return (LeftOut(f"the steps of {counted(count, 'value')}", "a value is NaN"),) if count else ()


def _described(source: Source, tables: Sequence[Source]) -> Source:
    """Adds what the first of the tables says about the columns."""
    if not tables:
        return source
    table = tables[0]
    left_out = table.left_out + source.left_out
    if incomplete := sum(int(np.isnan(each.x_train).any(axis=1).sum()) for each in tables):
        left_out += (LeftOut(counted(incomplete, "row"), "a cell is empty"),)
    return replace(
        source, columns=table.columns, label_names=table.label_names, label_title=table.label_title, left_out=left_out
    )


def _in_steps(
    name: str, values: NDArray[Any], layout: LayoutChoice, wanted: Wanted | None, has_steps_first: bool = False
) -> NDArray[Any]:
    """One recording as steps, channels. Unless the user or the model says, it has more steps than channels."""
    if values.dtype.kind not in "biuf" or values.ndim > 2 or not values.size or np.isinf(values).any():
        raise BadInput(f"{name} is no recording; give finite numbers as steps, or as steps x channels")
    if values.ndim == 1 or has_steps_first:
        return values.reshape(len(values), -1)
    rows, columns = values.shape
    if layout.channels:
        channels_first = layout.channels == "first"
    elif wanted and wanted.shape and wanted.shape.channels in values.shape:
        channels_first = rows == wanted.shape.channels and (wanted.channels_first or rows != columns)
    else:
        channels_first = rows < columns
    return values.T if channels_first else values
