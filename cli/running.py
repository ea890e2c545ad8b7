"""Runs one command, and turns its result or its failure into output and an exit status."""

import errno
import re
import signal
from typing import Any

from ..core.errors import BadInput, EvoExportError
from ..flow.declaring import Options
from .terminal import fail, progress_display, show

_STOPPED = 128 + signal.SIGINT


def run_command(declared: type[Options], arguments: dict[str, Any], as_json: bool) -> None:
    try:
        with progress_display() as progress:
            options = declared(**arguments, progress=progress)
            # These take a while to load, and Ctrl-C may come meanwhile.
            from ..flow.api import perform
            from .summary import closing_lines

            result = perform(options)
    except EvoExportError as error:
        fail(str(error), error.exit_status, as_json, error.details)
    except OSError as error:
        fail(_system_message(error), BadInput.exit_status, as_json)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("can't allocate memory|out of memory", str(error)):
            raise
        message = "there is not enough memory; use fewer or smaller samples, or a smaller model"
        fail(message, BadInput.exit_status, as_json)
    except KeyboardInterrupt:
        fail("stopped; nothing was left half-written", _STOPPED, as_json)
    show(result.as_json(), as_json, closing_lines(options, result))


def _system_message(error: OSError) -> str:
    message = str(error.strerror or error)
    if error.filename:
        message += f": {error.filename}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += "; make room, and the same command carries on"
    return message
