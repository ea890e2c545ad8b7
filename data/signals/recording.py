"""One unbroken recording, and the faults that show before it is cut."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.errors import BadInput

_QUIET_CLASSES = re.compile(r"silen|quiet|background|\b(idle|still|rest|none)\b", re.IGNORECASE)
_BACKGROUND_CLASSES = ("silence", "background", "backgroundnoise", "noise", "unknown", "other", "none")
_FEWEST_ALIKE = 3  # recordings that agree on their units, before another can stand out
# These ratios between two recordings' sizes are other units. Metres a second squared are 9.8 times as many as g.
_OTHER_UNITS = 6
_OTHER_UNITS_OF_A_CHANNEL = 200  # one channel alone varies far more, as when gravity moves to another axis


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    """This is how a message names it: its file, and perhaps its place in that."""
    values: NDArray[Any]
    """Steps, channels."""
    label: Any = None
    """Its class, if it has one."""
    targets: NDArray[Any] | None = None
    """A row of values to predict at each step."""
    group: Hashable = None
    """Recordings with the same one stay on one side of a split. With None it stands alone."""
    rows: NDArray[np.integer] | None = None
    """Each step's row in its file, from 1, if they are not simply counted."""


def runs(
    name: str,
    values: NDArray[Any],
    labels: NDArray[Any] | None,
    are_targets: bool,
    *,
    groups: NDArray[Any] | None = None,
    breaks: NDArray[np.bool_] | None = None,
    rows: NDArray[np.integer] | None = None,
) -> list[Recording]:
    """Divides a log wherever its class or group changes, or a step has a break before it. Steps with NaN drop out."""
    rows = np.arange(1, len(values) + 1) if rows is None else rows
    is_whole = ~np.isnan(values).any(axis=1)
    if not is_whole.any():
        raise BadInput(f"every step of {name} has an empty cell or NaN; fill those in, or leave their column out")
    starts = np.zeros(len(values), bool) if breaks is None else breaks.copy()
    starts[0] = True
    for marks in (is_whole, groups, None if are_targets else labels):
        if marks is not None:
            starts[1:] |= (marks[1:] != marks[:-1]).reshape(len(marks) - 1, marks[0].size).any(axis=1)
    return [
        Recording(
            name=name if end - start == len(values) else f"{name} from row {rows[start]:,}",
            values=values[start:end],
            label=None if labels is None or are_targets else labels[start],
            targets=labels[start:end] if labels is not None and are_targets else None,
            group=None if groups is None else groups[start].item(),
            rows=rows[start:end],
        )
        for start, end in pairwise([*np.flatnonzero(starts).tolist(), len(values)])
        if is_whole[start]
    ]


def by_class(recordings: Sequence[Recording]) -> list[list[Recording]]:
    classes = defaultdict(list)
    for recording in recordings:
        classes[str(recording.label)].append(recording)
    return list(classes.values())


def names_silence(label: str) -> bool:
    return bool(_QUIET_CLASSES.search(label))


def names_background(label: Any) -> bool:
    """Whether a class of this name is what a microphone hears between the sounds that matter."""
    return isinstance(label, str) and "".join(filter(str.isalpha, label.lower())) in _BACKGROUND_CLASSES


def require_signal(recording: Recording, noise: float = 0) -> None:
    """Refuses a recording that varies by no more than `noise`, unless its class is named for that."""
    values = recording.values
    is_flat = (values.max(axis=0) <= values.min(axis=0).astype(np.float64) + noise).all()
    if is_flat and (recording.label is None or not names_silence(str(recording.label))):
        raise BadInput(
            f"{recording.name} is silent: its values do not vary. Record it again or remove it; "
            "if that is as it should be, add --any-units"
        )


def require_one_unit(recordings: Sequence[Recording]) -> None:
    """Classes may differ in size by any factor, so a recording is compared with those of its own class alone."""
    for members in by_class(recordings):
        channels = np.array([np.sqrt(np.square(each.values, dtype=np.float64).mean(axis=0)) for each in members])
        judged = [("", np.linalg.norm(channels, axis=1), _OTHER_UNITS)]
        judged += [(f"channel {n} of ", sizes, _OTHER_UNITS_OF_A_CHANNEL) for n, sizes in enumerate(channels.T, 1)]
        for place, sizes, least_ratio in judged:
            if pair := _across_a_gap(sizes, least_ratio):
                odd, usual = pair
                raise BadInput(
                    f"{place}{members[odd].name} seems to be in other units: its values are about {sizes[odd]:.3g} in "
                    f"size, and those of {members[usual].name} about {sizes[usual]:.3g}. Convert it, or add "
                    "--any-units if the units are right"
                )


def _across_a_gap(sizes: NDArray[np.float64], least_ratio: float) -> tuple[int, int] | None:
    """A size that lies apart from most, by more than those do from each other, and the nearest of those."""
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    if len(order) <= _FEWEST_ALIKE:
        return None
    ratios = sizes[order[1:]] / sizes[order[:-1]]
    gap = int(ratios.argmax()) + 1
    few, most = sorted([order[:gap][::-1], order[gap:]], key=len)
    is_apart = ratios.max() >= max(least_ratio, sizes[most].max() / sizes[most].min())
    return (int(few[0]), int(most[0])) if is_apart and len(most) >= _FEWEST_ALIKE else None
