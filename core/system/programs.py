"""The one way to run an outside program."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import loky

from ..errors import MissingTool, ToolFailed

_LOG_LINES_SHOWN = 8


@dataclass(frozen=True)
class Job:
    name: str
    arguments: Sequence[str | Path]
    cwd: Path
    log: Path
    env: Mapping[str, str] = field(default_factory=dict)


def cores() -> int:
    """Those that this process may use, a container's quota included."""
    return loky.cpu_count()


def run_programs(*jobs: Job, timeout: float, allowed: Sequence[int] = (0,)) -> list[int]:
    """Runs the jobs side by side. However this ends, none of them or their children is left running."""
    deadline = time.monotonic() + timeout
    statuses = []
    with ExitStack() as cleanup:
        for job, process in [(job, start_program(job, cleanup)) for job in jobs]:
            try:
                status = process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                raise ToolFailed(f"{job.name} did not finish in {timeout:.0f} s:\n{log_tail(job.log)}") from None
            if status not in allowed:
                raise ToolFailed(f"{job.name} failed with status {status}:\n{log_tail(job.log)}")
            statuses.append(status)
    return statuses


def start_program(job: Job, cleanup: ExitStack, inherit: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """The program and its children run until `cleanup` closes, at the latest."""
    with job.log.open("wb") as log:
        try:
            process = subprocess.Popen(
                job.arguments,
                cwd=job.cwd,
                env={**os.environ, **job.env},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=inherit,
            )
        except FileNotFoundError as error:
            raise MissingTool(f"{job.arguments[0]} is not installed; run `evo-export doctor`") from error
    # If we are killed this pipe closes, and the shell stops the program in our place.
    guard = ["/bin/sh", "-c", f"read line; kill -KILL -{process.pid}"]
    guardian = cleanup.enter_context(
        subprocess.Popen(guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    )
    cleanup.callback(guardian.kill)
    cleanup.callback(_stop, process)
    return process


def log_tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:])


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
