"""How long work tells its caller where it is."""

from typing import Protocol

DETAIL = " | "
"""Parts a step's name from what changes while it runs."""


class Progress(Protocol):
    def __call__(self, step: str, done: float | None = None, /) -> None:
        """`done` is the finished share of `step`, from 0 to 1, where that is known."""


def silent(step: str, done: float | None = None, /) -> None:
    """The default of the Python API."""
