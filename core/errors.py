"""The failures that a caller can act on. Anything else is a bug."""

from typing import Any


class EvoExportError(Exception):
    """Its message names the cause and the way out."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.details: dict[str, Any] = {}
        """Facts for scripts, which `--json` prints beside the message."""


class BadInput(EvoExportError):
    """An argument or a file cannot be used."""

    exit_status = 2


class MissingTool(EvoExportError):
    """An outside program is absent or too old."""

    exit_status = 2


class CheckFailed(EvoExportError):
    """An artefact disagrees with the golden model."""


class DoesNotFit(EvoExportError):
    """The board cannot hold the network, or not at the rate asked for."""


class ToolFailed(EvoExportError):
    """An outside program failed or ran out of time."""


class LinkFailed(EvoExportError):
    """The board does not answer."""
