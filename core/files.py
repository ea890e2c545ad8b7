"""Writes outputs atomically, and only over files that we wrote and nobody has changed since."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

from .errors import BadInput

MANIFEST = ".evo-export.json"
"""In each output folder: the hashes of the files that we put there."""


class _Entry(NamedTuple):
    project: str
    hashes: list[str]


_UNKNOWN = _Entry("", [])


def cache_folder(*parts: str) -> Path:
    folder = platformdirs.user_cache_path("evo-export").joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_writable(folder: Path, names: Iterable[str] = ()) -> None:
    """Refuses an unusable output before the long work that would fill it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise BadInput(f"cannot write in {existing}: {error.strerror}; choose another --out") from error
    manifest = _read_manifest(folder)
    for name in names:
        _require_ours(folder / name, manifest.get(name, _UNKNOWN).hashes)


def is_intact(folder: Path, names: Iterable[str] | None = None) -> bool:
    """Whether these files, or else all that we wrote in `folder`, are there as we wrote them."""
    manifest = _read_manifest(folder)
    names = list(manifest if names is None else names)
    return bool(names) and all(_is_ours(folder / name, manifest.get(name, _UNKNOWN).hashes) for name in names)


@contextmanager
def staged_folder(folder: Path, project: str = "") -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, its files move into `folder`.

    What an earlier `project` of the same kind left there, and this one does not have, is removed.
    """
    require_writable(
        folder, [name for name, entry in _read_manifest(folder).items() if project and entry.project == project]
    )
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".evo-export-", dir=folder) as scratch:
            staging = Path(scratch).absolute() / "files"
            staging.mkdir()
            yield staging
            with FileLock(cache_folder() / "manifest.lock"):
                _publish(staging, folder, project)
    finally:
        if created and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yields a path to write. If the block succeeds, that file becomes `path`."""
    require_writable(path.parent, [path.name])
    with staged_folder(path.parent) as staging:
        yield staging / path.name


def _publish(staging: Path, folder: Path, project: str) -> None:
    def record(hashes: dict[str, list[str]]) -> None:
        draft = staging.parent / MANIFEST
        draft.write_text(
            json.dumps(known | {name: _Entry(project, each) for name, each in hashes.items()}, sort_keys=True)
        )
        draft.replace(folder / MANIFEST)

    found = {path.relative_to(staging).as_posix(): path for path in staging.rglob("*") if path.is_file()}
    fresh, known = {name: file_hash(path) for name, path in found.items()}, _read_manifest(folder)
    # Both hashes count as ours until every file has moved, so a kill in between blocks nothing.
    either = {name: [*known.get(name, _UNKNOWN).hashes, digest] for name, digest in fresh.items()}
    for name, hashes in either.items():
        _require_ours(folder / name, hashes)
    record(either)
    for name, path in found.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(folder / name)
    for name, entry in list(known.items()):
        if project and entry.project == project and name not in fresh and _is_ours(folder / name, entry.hashes):
            (folder / name).unlink()
            del known[name]
    record({name: [digest] for name, digest in fresh.items()})


def _read_manifest(folder: Path) -> dict[str, _Entry]:
    path = folder / MANIFEST
    try:
        entries = json.loads(path.read_bytes()).items() if path.is_file() else ()
        return {
            name: _Entry(*entry)
            for name, entry in entries
            if (folder / name).resolve().is_relative_to(folder.resolve())
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} is damaged; delete it or choose another --out") from error


def _is_ours(path: Path, hashes: list[str]) -> bool:
    return path.is_file() and not path.is_symlink() and file_hash(path) in hashes


def _require_ours(path: Path, hashes: list[str]) -> None:
    if (path.is_symlink() or path.exists()) and not _is_ours(path, hashes):
        raise BadInput(f"{path} exists and is not as evo-export wrote it; move it away or choose another --out")
