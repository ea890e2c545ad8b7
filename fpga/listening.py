"""Plays sound to the simulated board's microphone, and holds all that comes back to the golden model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..core.checks import require_equal
from ..core.errors import CheckFailed, DoesNotFit
from .detector import detections
from .host import Heard
from .project import Project
from .simulated import simulated_board

_CLOCK_SHARES = (0.2, 0.3, 0.4, 0.6)


def check_listening(
    project: Project, samples: NDArray[np.int16], each: Callable[[Heard], object] = lambda heard: None
) -> list[Heard]:
    """The answers to every whole window of `samples`, which are what the core gets after the gain."""
    stream = project.wire_format.stream
    microphone = project.microphone
    assert stream and microphone
    windows = stream.windows(samples[:, None])
    answers = []
    sound = microphone.words(samples, project.clocking)
    with simulated_board(project, sound=sound) as board, board.connect() as device:
        for heard in islice(device.listen(), len(windows)):
            answers.append(heard)
            each(heard)
        if violations := board.events("violation"):
            raise CheckFailed(f"The board design breaks the microphone's timing in cycle {violations[0]}")
    scores = np.array([heard.scores for heard in answers])
    require_equal("The board design", project.plan.network, stream.codes(windows), scores, lambda image: {})
    wrong = np.flatnonzero(detections(stream, microphone, samples, scores) != [each.is_detection for each in answers])
    if len(wrong):
        raise CheckFailed(f"The board design's detections differ from the golden model's, first at hop {wrong[0]}")
    return answers


def at_slowest_clock(project: Project) -> Project:
    """A simulation's time goes by its cycles, and most of a microphone's pass in waiting for the next sample."""
    for share in _CLOCK_SHARES:
        slower = replace(project, limit_mhz=project.limit_mhz * share)
        with suppress(DoesNotFit):
            if slower.clocking:
                return slower
    return project


def with_pauses(recordings: NDArray[np.int16]) -> NDArray[np.int16]:
    """One after the other, with a window's silence before the first, and half of one after each."""
    window = recordings.shape[1]
    return np.pad(np.pad(recordings, [(0, 0), (0, window // 2)]).ravel(), (window, 0))
