"""Cuts recordings into windows, which remember their recording so that no split parts them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...core.errors import BadInput
from ..arrays import Wanted, require_size
from ..layout import LayoutChoice, in_samples
from ..source import Source
from ..summary import LeftOut, counted
from .recording import Recording, by_class, names_background

_FEWEST_RECORDINGS = 3  # of a class: one for each part of the split
_STRETCHES_OF_A_CLASS = 7
_STRETCHES_WITHOUT_CLASSES = 20
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Cutting:
    window: int
    hop: int | None
    """Without a hop, each recording is one window, or is cut into some that do not overlap."""
    sample_rate: int | None = None
    """Only sound has one. It alone has a silence, with which a short recording is padded."""

    @property
    def step(self) -> int:
        return self.hop or self.window

    def is_clip(self, recording: Recording) -> bool:
        """Whether it is a sound that gives just one window. A background has no event, so all of it is used."""
        is_one_event = not self.hop and not names_background(recording.label)
        return bool(self.sample_rate) and (is_one_event or len(recording.values) < self.window + self.step)

    def windows(self, recording: Recording) -> NDArray[Any]:
        """As windows, one row, steps, channels."""
        if self.is_clip(recording):
            return _centred(recording.values, self.window)[None, None]
        return sliding_window_view(recording.values, self.window, axis=0)[:: self.step].swapaxes(1, 2)[:, None]

    def fits(self, recording: Recording) -> bool:
        return bool(self.sample_rate) or len(recording.values) >= self.window

    def refusal(self, recording: Recording) -> BadInput:
        """`recording` is the longest one that there is, or the longest of its class."""
        of_class = "" if recording.label is None else f", and the class {np.ravel(recording.label)[0]} has none longer"
        return BadInput(
            f"{recording.name} has {counted(len(recording.values), 'sample')}, and a window {self.window:,}{of_class}; "
            "give longer recordings, or make a model with a shorter --window"
        )

    def __str__(self) -> str:
        rate = f" at {self.sample_rate:,} Hz" if self.sample_rate else ""
        return f"{self.window:,} samples{rate}" + (f", one every {self.hop:,}" if self.hop else "")


class Parts(NamedTuple):
    """The recordings to learn from, and those of the user's own validation and test parts."""

    train: Sequence[Recording]
    validation: Sequence[Recording] = ()
    test: Sequence[Recording] = ()

    @property
    def every(self) -> list[Recording]:
        return [*self.train, *self.validation, *self.test]


def chosen_cutting(layout: LayoutChoice, wanted: Wanted | None, file_rate: int | None, rate: int = 1) -> Cutting | None:
    """What the model or else the options say. It is None if neither names a window."""
    window = in_samples(layout.window, "--window", file_rate, rate)
    hop = in_samples(layout.hop, "--hop", file_rate, rate)
    sample_rate = rate if file_rate else None
    if wanted and wanted.shape and wanted.shape.pixels > 1:
        own = wanted.shape.pixels
        if window not in (None, own):
            raise BadInput(f"the model takes windows of {own:,} samples; leave out --window")
        if wanted.encoding:
            return Cutting(own, hop or wanted.encoding.hop, sample_rate)
        window = own
    if window == 1:
        raise BadInput("--window must be at least 2 samples")
    return None if window is None else Cutting(window, hop or window // 2, sample_rate)


def required_cutting(layout: LayoutChoice, wanted: Wanted | None) -> Cutting:
    """For a signal that is no sound, where the model or `--window` is known to name a window."""
    cutting = chosen_cutting(layout, wanted, None)
    assert cutting
    return cutting


def windowed(parts: Parts, cutting: Cutting, group_title: str, divides: bool) -> Source:
    """`group_title` says where the recordings' groups came from, if the user gave them. Those are never divided."""
    left_out = _too_short(parts, cutting)
    parts = Parts(*([each for each in part if cutting.fits(each)] for part in parts))
    note = _note(parts.every, cutting)
    is_divided = False
    if divides and not group_title and not parts.validation:
        stretches = _divided(parts.train, cutting)
        if is_divided := len(stretches) > len(parts.train):
            note += "; where they were too few to split, each was divided into stretches that share no sample"
        parts = parts._replace(train=stretches)
    known = [*parts.train, *parts.validation]
    x_train, y_train, counts = stacked(known, cutting)
    x_test, y_test, _ = stacked(parts.test, cutting) if parts.test else (None, None, None)
    numbers: dict[Any, int] = {}
    groups = [numbers.setdefault(each if each.group is None else each.group, len(numbers)) for each in known]
    return Source(
        x_train,
        y_train,
        x_test,
        y_test,
        validation_count=sum(counts[len(parts.train) :]),
        groups=np.repeat(groups, counts),
        group_title=group_title,
        left_out=left_out,
        is_laid_out=True,
        hop=cutting.hop,
        sample_rate=cutting.sample_rate,
        is_divided=is_divided,
        windows=note,
    )


def _too_short(parts: Parts, cutting: Cutting) -> tuple[LeftOut, ...]:
    """A few such recordings are left out. No class, and no part, may lose all of its own."""
    for members in (members for part in parts for members in by_class(part)):
        if not any(map(cutting.fits, members)):
            raise cutting.refusal(max(members, key=lambda each: len(each.values)))
    short = [each for each in parts.every if not cutting.fits(each)]
    if not short:
        return ()
    return (LeftOut(f"{counted(len(short), 'recording')}, such as {short[0].name}", "shorter than the window"),)


def _note(recordings: Sequence[Recording], cutting: Cutting) -> str:
    clips = list(filter(cutting.is_clip, recordings))
    changes = {
        "padded with silence": [each for each in clips if len(each.values) < cutting.window],
        "cut to the loudest part": [each for each in clips if len(each.values) > cutting.window],
    }
    notes = [f"{len(some):,} {change}, such as {some[0].name}" for change, some in changes.items() if some]
    return "; ".join([f"{cutting}, from {counted(len(recordings), 'recording')}", *notes])


def _divided(recordings: Sequence[Recording], cutting: Cutting) -> list[Recording]:
    """A class with too few recordings for every part of a split has them divided into stretches."""
    divided = []
    classes = by_class(recordings)
    stretches = _STRETCHES_OF_A_CLASS if len(classes) > 1 else _STRETCHES_WITHOUT_CLASSES
    for members in classes:
        if len({each if each.group is None else each.group for each in members}) >= _FEWEST_RECORDINGS:
            divided += members
            continue
        total = sum(len(each.values) for each in members)
        for recording in members:
            length = len(recording.values)
            count = min(math.ceil(stretches * length / total), length // cutting.window)
            divided += [recording] if cutting.is_clip(recording) else _stretches(recording, count)
    return divided


def _stretches(recording: Recording, count: int) -> list[Recording]:
    targets = recording.targets
    edges = [number * len(recording.values) // count for number in range(count + 1)]
    return [
        replace(
            recording, values=recording.values[part], targets=None if targets is None else targets[part], group=None
        )
        for part in (slice(start, end) for start, end in pairwise(edges))
    ]


def stacked(recordings: Sequence[Recording], cutting: Cutting) -> tuple[NDArray[Any], NDArray[Any] | None, list[int]]:
    """The windows, their labels, and how many each recording gave. A window's targets are those at its last step."""
    first = recordings[0]
    counts = [
        1 if cutting.is_clip(each) else 1 + (len(each.values) - cutting.window) // cutting.step for each in recordings
    ]
    require_size(
        f"{first.name} with the other recordings, in windows,", sum(counts) * cutting.window * first.values[0].nbytes
    )
    windows = np.concatenate([cutting.windows(each) for each in recordings])
    if first.targets is not None:
        ends = slice(cutting.window - 1, None, cutting.step)
        return windows, np.concatenate([each.targets[ends] for each in recordings if each.targets is not None]), counts
    labels = None if first.label is None else np.repeat([each.label for each in recordings], counts, axis=0)
    return windows, labels, counts


def _centred(values: NDArray[Any], window: int) -> NDArray[Any]:
    """A short sound lies in the middle of its window. A long one keeps the window with the most energy."""
    spare = window - len(values)
    if spare >= 0:
        return np.pad(values, ((spare // 2, spare - spare // 2), (0, 0)))
    offset = round(values.mean())  # Many microphones have one, and it can outweigh a quiet sound.
    energies = np.cumsum(np.square(values[:, 0].astype(np.int64) - offset))
    energies = energies[window - 1 :] - np.r_[0, energies[:-window]]
    # Many windows hold nearly all of a short sound in a long silence, and the middle one has it at its centre.
    start = int(np.median(np.flatnonzero(energies >= _NEARLY_ALL * energies.max())))
    if energies[start] < _NEARLY_ALL * energies.max():
        start = int(energies.argmax())
    return values[start : start + window]
