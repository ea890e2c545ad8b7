"""The one way to resume. A run folder records what each step was made from, and keeps it only for the same again."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, is_dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..core.errors import BadInput
from ..core.system.files import file_hash, require_writable, staged_folder, written_files
from .declaring import flag

RECORD = "steps.json"
_RECORD_KIND = "steps"
_EARLIER_RECORDS = ("search.json", "quantised.json", "run.json")
"""Releases up to 0.4 noted their steps in these."""

Needs = Mapping[str, str | float | None]
"""What a step depends on, under the names of the options that say it. A model or a dataset is its `digest`."""


@dataclass(frozen=True, kw_only=True)
class Step[Outcome]:
    name: str
    """This is also the kind of the files that the step writes."""
    outcome: type[Outcome]
    """The type of what the step gives. Its paths must lie in the run folder."""
    needs: Needs
    outputs: tuple[str, ...]
    """The files and folders without which the step is not finished."""
    trains: bool = False
    """Trained models can be hours of work, so other needs are refused and never lead to replacing them."""
    journal: str | None = None
    """The file that holds the work so far, for as long as the step is unfinished."""
    guides: Needs = field(default_factory=dict)
    """What only steers the work. A stopped step must carry on with the same, but a finished one may serve others."""


class _Entry(msgspec.Struct):
    needs: dict[str, Any]
    guides: dict[str, Any]
    hashes: dict[str, str] = {}
    outcome: Any = None
    """This is None until the step has finished."""


class Record(msgspec.Struct):
    release: str
    steps: dict[str, _Entry] = {}


class Steps:
    """The steps of one run folder. Another release's folder is refused as a whole, since that release may need it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read()
        require_writable(folder, _RECORD_KIND, [RECORD])

    def do[Outcome](self, step: Step[Outcome], work: Callable[[], Outcome]) -> Outcome:
        outcome = self.kept(step)
        if outcome is None:
            outcome = work()
            self.finish(step, outcome)
        return outcome

    def kept[Outcome](self, step: Step[Outcome]) -> Outcome | None:
        """The step's outcome if it can be kept, or None if it is to be done. Raises if that would lose trained work."""
        entry = self._read().steps.get(step.name)
        is_stopped = self._has_journal(step)
        is_protected = step.trains and any((self.folder / name).exists() for name in step.outputs)
        if entry is None:
            if is_stopped or is_protected:
                raise self._foreign(f"holds models or a search that its {RECORD} does not list")
            return None
        if is_stopped:
            self._require_same(f"a stopped {step.name}", entry.needs | entry.guides, {**step.needs, **step.guides})
            return None
        if is_protected:
            self._require_same("trained models", entry.needs, step.needs)
            self._require_models(step, entry)
        elif entry.outcome is None or entry.needs != step.needs or self._changed_files(entry):
            return None
        try:
            return msgspec.convert(entry.outcome, step.outcome, dec_hook=lambda _, name: self.folder / name)
        except (msgspec.ValidationError, TypeError) as error:
            raise self._damaged() from error

    def needs_of(self, name: str) -> Needs | None:
        """What the step of this name was made from, if there is one."""
        entry = self._read().steps.get(name)
        return entry and entry.needs

    @contextmanager
    def resumable(self, step: Step[Any]) -> Iterator[None]:
        """Notes the step's needs before its journal is begun. A failure that leaves no journal leaves nothing."""
        created = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
        try:
            if not self._has_journal(step):
                self._write(step.name, _Entry(dict(step.needs), dict(step.guides)))
            yield
        finally:
            entry = self._read().steps.get(step.name)
            if entry and entry.outcome is None and not self._has_journal(step):
                self._write(step.name, None)
            for folder in created:
                with suppress(OSError):  # it holds something
                    folder.rmdir()

    def finish[Outcome](self, step: Step[Outcome], outcome: Outcome, staging: Path | None = None) -> None:
        """A step that trains calls this while its files are still in `staging`, so no model is ever unrecorded."""
        root = staging or self.folder
        files = [path for name in step.outputs for path in written_files(root / name, step.name)]
        hashes = {path.relative_to(root).as_posix(): file_hash(path) for path in files}
        # Paths are stored from the folder down, so that it can move and names no user's home.
        plain = msgspec.to_builtins(outcome, enc_hook=self._plain)
        self._write(step.name, _Entry(dict(step.needs), dict(step.guides), hashes, plain))

    def _plain(self, value: Path | np.generic) -> object:
        return value.relative_to(self.folder).as_posix() if isinstance(value, Path) else value.item()

    def _has_journal(self, step: Step[Any]) -> bool:
        return step.journal is not None and (self.folder / step.journal).exists()

    def _changed_files(self, entry: _Entry) -> list[str]:
        return [name for name, recorded in entry.hashes.items() if file_hash(self.folder / name) != recorded]

    def _require_same(self, what: str, earlier: Needs, wanted: Needs) -> None:
        if changed := sorted(name for name in {*earlier, *wanted} if earlier.get(name) != wanted.get(name)):
            options = ", ".join(map(flag, changed))
            raise BadInput(f"{self.folder} holds {what} with a different {options}; choose another --out, or delete it")

    def _require_models(self, step: Step[Any], entry: _Entry) -> None:
        for name in self._changed_files(entry) if entry.hashes else step.outputs:
            fault = f"{name} is not as evo-export wrote it" if (self.folder / name).exists() else f"lacks {name}"
            raise BadInput(f"{self.folder} has models but {fault}; put it back, or choose another --out")

    def _read(self) -> Record:
        path = self.folder / RECORD
        release = version("evo-export")
        if not path.is_file():
            if any((self.folder / name).exists() for name in _EARLIER_RECORDS):
                raise self._foreign("was made by an earlier release of evo-export")
            return Record(release)
        try:
            record = msgspec.json.decode(path.read_bytes(), type=Record)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged() from error
        if record.release != release:
            raise self._foreign(f"was made by evo-export {record.release}")
        return record

    def _write(self, name: str, entry: _Entry | None) -> None:
        record = self._read()
        record.steps.pop(name, None)
        if entry:
            record.steps[name] = entry
        with staged_folder(self.folder, _RECORD_KIND) as staging:
            if record.steps:
                (staging / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=1))

    def _foreign(self, cause: str) -> BadInput:
        models = [path for name in ("ref2.pt", "quantised.pt") if (path := self.folder / name).exists()]
        reuse = f". To build from its model without training again, give `run` --model {models[0]}" if models else ""
        return BadInput(f"{self.folder} {cause}, and stays as it is; choose another --out{reuse}")

    def _damaged(self) -> BadInput:
        return self._foreign(f"has a damaged {RECORD}")


def digest(*values: object) -> str:
    """Equal only for equal contents. The values are made of plain ones, arrays, bytes and dataclasses."""

    def plain(value: Any) -> object:
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()]
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, Mapping):
            return dict(value)
        if is_dataclass(value):
            return [type(value).__name__, {each.name: getattr(value, each.name) for each in fields(value)}]
        return value.item()

    return hashlib.sha256(json.dumps(values, default=plain, sort_keys=True).encode()).hexdigest()
