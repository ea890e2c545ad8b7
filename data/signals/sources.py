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
from .recording import Recording, require_one_unit, require_signal, runs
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
    takes_stream = wanted and wanted.encoding and wanted.encoding.hop
    return layout.window is not None or bool(takes_stream)


def holds_recordings(values: NDArray[Any], layout: LayoutChoice, wanted: Wanted | None) -> bool:
    """Whether an array has yet to be cut into windows. Sound is cut only where it comes from its own files."""
    if wanted and wanted.shape and wanted.encoding:
        if not (wanted.encoding.hop or layout.cuts) or isinstance(wanted.encoding, Sound) or wanted.shape.pixels == 1:
            return False
        window = wanted.shape.width
    elif (window := in_samples(layout.window, "--window")) is None:
        return False
    return values.ndim < 2 or window not in values.shape[1:]


def log_source(path: Path, choice: DataChoice, wanted: Wanted | None) -> Source:
    from ..tables.logs import read_log

    cutting = required_cutting(choice.layout, wanted)
    recordings, table = read_log(path, choice, wanted, wanted and wanted.columns, has_labels=True)
    return _described(_checked_windows(str(path), Parts(recordings), cutting, choice, table.group_title), [table])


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
    source = _checked_windows(str(path), parts, cutting, choice, arrays.group_title)
    return replace(source, label_title=arrays.label_title, left_out=arrays.left_out + source.left_out)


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
    first = files[0]
    tables: list[Source] = []
    cutting = None
    if first.path.suffix.lower() in SOUND_SUFFIXES:
        sounds, cutting = read_sounds([file.path for file in files], choice.layout, wanted, progress)
        of_file = [[sound] for sound in sounds]
    else:
        of_file, tables = _read_signals(files, choice, wanted, progress)
    of_file = [[_filed(each, file) for each in recordings] for recordings, file in zip(of_file, files, strict=True)]
    edges = pairwise(accumulate(map(len, parts), initial=0))
    recordings = Parts(*([each for some in of_file[start:end] for each in some] for start, end in edges))
    cutting = cutting or chosen_cutting(choice.layout, wanted, None) or _whole(recordings.every, choice.layout)
    group_title = tables[0].group_title if tables else ""
    if not group_title and first.group is not None:
        group_title = "the folders inside a class"
    source = _described(_checked_windows(str(first.path.parent), recordings, cutting, choice, group_title), tables)
    return source if first.label is None else replace(source, label_title="the folders' names")


def _read_signals(
    files: Sequence[Filed], choice: DataChoice, wanted: Wanted | None, progress: Progress
) -> tuple[list[list[Recording]], list[Source]]:
    """Each file's recordings and, for tables, its rows. The largest table sets the columns of all."""
    paths = [file.path for file in files]
    sizes = [path.stat().st_size for path in paths]
    require_size(paths[0].parent, sum(sizes))
    if paths[0].suffix.lower() == ".npy":
        arrays = ((str(path), read_arrays(path).x_train) for path in paths)
        return [runs(name, _in_steps(name, each, choice.layout, wanted), None, False) for name, each in arrays], []
    from ..tables.logs import read_log

    has_labels = files[0].label is None
    largest = read_log(paths[sizes.index(max(sizes))], choice, wanted, wanted and wanted.columns, has_labels).table
    logs = []
    for path in paths:
        progress("Reading the recordings", len(logs) / len(paths))
        logs.append(read_log(path, choice, wanted, largest.columns, has_labels))
        if (logs[-1].table.y_train is None) != (largest.y_train is None):
            raise BadInput(f"{path} and the other recordings must all have a label column, or all lack one")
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


def _checked_windows(name: str, parts: Parts, cutting: Cutting, choice: DataChoice, group_title: str) -> Source:
    if not parts.train:
        raise BadInput(f"every row of {name} has an empty cell; fill them in, or see --ignore-column")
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
    return replace(windowed(parts, cutting, group_title), has_fixed_units=bool(cutting.sample_rate))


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
