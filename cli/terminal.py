"""Progress and errors go to stderr, results to stdout."""

import io
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any, NoReturn

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

_SECONDS_BETWEEN_LINES = 30
_MOST_FITTED_ROWS = 300  # fitting a row to the terminal takes rich as long as classifying it takes us


@contextmanager
def progress_display() -> Iterator[Callable[..., None]]:
    """A live bar on a terminal; in a log, a line for each step. What libraries print stays off stdout."""
    from ..core.system.progress import DETAIL

    console, started = Console(stderr=True, markup=False, highlight=False), time.monotonic()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
    current, printed = "", 0.0

    def update(step: str, done: float | None = None) -> None:
        nonlocal current, printed
        now, name = time.monotonic() - started, step.partition(DETAIL)[0]
        is_new = name != current
        if is_new:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(step, total=None if done is None else 1)
        bar.update(bar.task_ids[0], completed=done, description=step)
        if is_new or (not console.is_terminal and now - printed > _SECONDS_BETWEEN_LINES):
            share = f" {done:.0%}" if done and not is_new and name == step else ""
            console.print(f"[{int(now) // 60:2}:{int(now) % 60:02}] {step}{share}", soft_wrap=True)
            current, printed = name, now

    with redirect_stdout(sys.stderr), bar.live if console.is_terminal else nullcontext():
        yield update


def fail(message: str, status: int, details: dict[str, Any], as_json: bool) -> NoReturn:
    print("error:", "\n".join(map(_printable, message.split("\n"))), file=sys.stderr)
    if as_json:
        print(json.dumps(details | {"error": message}))
    sys.exit(status)


def show(result: dict[str, Any], as_json: bool, closing: list[str]) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # class names may be in any script
        console = Console(markup=False, highlight=False, emoji=False)
        console.width = console.width if console.is_terminal else 200
        _show(console, result, "")
        if closing:
            console.print("", *map(_printable, closing), sep="\n", soft_wrap=True)


def _show(console: Console, result: dict[str, Any], indent: str) -> None:
    width = max(map(len, result), default=0)
    for key, value in result.items():
        if isinstance(value, dict):
            console.print(f"{indent}{key}")
            _show(console, value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            _show_table(console, value)
        elif isinstance(value, list) and value and isinstance(value[0], list):
            digits = len(str(max(map(max, value))))
            rows = (" ".join(f"{count or '.':>{digits}}" for count in row) for row in value)
            console.print(f"{indent}{key.replace('_', ' ')}", *rows, sep=f"\n{indent}  ", soft_wrap=True)
        else:
            console.print(f"{indent}{key.replace('_', ' '):{width}}  {_text(key, value)}", soft_wrap=True)


def _show_table(console: Console, rows: list[dict[str, Any]]) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[_text(key, row[key]) if key in row else "" for key in keys] for row in rows]
    if len(rows) > _MOST_FITTED_ROWS:
        widths = [max(map(len, column)) for column in zip(keys, *cells, strict=True)]
        lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in (keys, *cells))
        print(*lines, sep="\n")
        return
    table = Table(box=None, pad_edge=False)
    for key in keys:
        table.add_column(key, overflow="fold", justify="right" if isinstance(rows[0].get(key), int) else "left")
    for line in cells:
        table.add_row(*line)
    console.print(table)


def _text(key: str, value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float() if any(
            word in key for word in ("accuracy", "efficiency", "agreement", "pruning_rate", "identical")
        ):
            return f"{value:.2%}"
        case int() | float():
            return f"{round(value, 1):,}"
        case list():
            return _printable(", ".join(map(str, value))) or "none"
        case _:
            return "none" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
