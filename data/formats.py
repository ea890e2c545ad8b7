"""Readers for the dataset files that users have."""

import gzip
import lzma
import math
import re
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, cast
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ..core.encoding import Columns
from ..core.errors import BadInput
from ..core.system.progress import Progress
from .arrays import Wanted, require_size
from .dataset import Source
from .pictures import read_folders
from .tables import TABLE_SUFFIXES, ColumnChoice, read_table

_ARRAYS = ("x_train", "y_train", "x_test", "y_test")
_IDX_PATTERNS = ("train-images", "train-labels", "(t10k|test)-images", "(t10k|test)-labels")
_CIFAR_RECORD_BYTES = 1 + 3 * 32 * 32
_MOST_CIFAR_RECORDS = 100_000
CIFAR_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def read_source(path: Path, choice: ColumnChoice, wanted: Wanted | None, progress: Progress) -> Source:
    if path.suffix.lower() not in TABLE_SUFFIXES and (choice.label is not None or choice.ignored):
        raise BadInput(f"--label-column and --ignore-column are for CSV files, which {path} is not; leave them out")
    shape = wanted and wanted.shape
    try:
        if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
            table = read_table(path, choice, wanted and wanted.columns, shape and shape.size)
            progress(_described(table.columns))
            return Source(table.features, table.labels, None, None, columns=table.columns)
        if path.is_file():
            return read_arrays(path)
        if _matching(path, r"data_batch_\d+\.bin"):
            return _read_cifar(path)
        if _matching(path, r".*idx\d-ubyte"):
            idx_files = [_only(path, rf"(.*-)?{pattern}[-.]idx\d-ubyte") for pattern in _IDX_PATTERNS]
            x_train, y_train, x_test, y_test = map(_read_idx, idx_files)
            return Source(x_train, y_train, x_test, y_test)
        # A model that takes its pixels as one long row does not say what size they had.
        if source := read_folders(path, shape if shape and shape.pixels > 1 else None, progress):
            return source
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError) as error:
        raise BadInput(f"cannot read {path}: {error}; copy or download it again") from error
    raise BadInput(
        f"{path} holds neither images, IDX files nor CIFAR binary batches; give such a folder, or a CSV or .npz file"
    )


def _described(columns: Columns) -> str:
    unused = [str(place + 1) for place in range(len(columns.names)) if place not in (columns.label, *columns.features)]
    label = f"the class in column {columns.label + 1}" if columns.label >= 0 else "no class"
    return f"The table has {len(columns.features)} features, and {label}" + f"; left out: {', '.join(unused)}" * bool(
        unused
    )


def read_arrays(path: Path) -> Source:
    advice = f"save it with numpy.savez, with {', '.join(_ARRAYS)} as plain arrays, or give an unpacked .csv"
    try:
        archive = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(archive, NpzFile):
            require_size(path, archive.nbytes)
            return Source(np.array(archive, ndmin=1), None, None, None)
        with archive:
            require_size(path, sum(entry.file_size for entry in cast(ZipFile, archive.zip).infolist()))
            keys = {key.lower(): key for key in archive.files}
            if len(keys) == 1 and isinstance(archive[archive.files[0]], np.ndarray):
                return Source(np.atleast_1d(archive[archive.files[0]]), None, None, None)
            usable = (_ARRAYS, _ARRAYS[:2], _ARRAYS[::2])
            if not any(set(names) == keys.keys() & set(_ARRAYS) for names in usable):
                raise BadInput(f"{path} lacks {', '.join(name for name in _ARRAYS if name not in keys)}; {advice}")
            y_train, x_test, y_test = (
                np.atleast_1d(archive[keys[name]]) if name in keys else None for name in _ARRAYS[1:]
            )
            return Source(np.atleast_1d(archive[keys["x_train"]]), y_train, x_test, y_test)
    except (ValueError, EOFError, BadZipFile, zlib.error, RuntimeError, TokenError, SyntaxError) as error:
        raise BadInput(f"{path} is not a whole .npz file of plain arrays; {advice}") from error


def _read_idx(path: Path) -> NDArray[np.uint8]:
    with _opened(path) as file:
        if len(magic := file.read(4)) < 4 or magic[:3] != b"\0\0\x08":
            raise BadInput(f"{path} is not an IDX file of bytes; copy or download it again")
        shape = [int.from_bytes(file.read(4)) for _ in range(magic[3])]
        require_size(path, size := math.prod(shape))
        if not 0 < len(shape) <= 4 or len(content := file.read(size + 1)) != size:
            raise BadInput(f"{path} is not as long as its header says; copy or download it again")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_batch(path: Path) -> NDArray[np.uint8]:
    with _opened(path) as file:
        content = file.read(_MOST_CIFAR_RECORDS * _CIFAR_RECORD_BYTES + 1)
    if not content or len(content) % _CIFAR_RECORD_BYTES:
        raise BadInput(
            f"{path} does not hold 1 to {_MOST_CIFAR_RECORDS:,} whole CIFAR-10 records; copy or download it again"
        )
    return np.frombuffer(content, np.uint8)


def _read_cifar(folder: Path) -> Source:
    def read(paths: list[Path]) -> tuple[NDArray[Any], NDArray[Any]]:
        batches = []
        for path in paths:
            batches.append(_read_batch(path))
            require_size(folder, sum(map(len, batches)))
        records = np.concatenate(batches).reshape(-1, _CIFAR_RECORD_BYTES)
        return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]

    listed = folder / "batches.meta.txt"
    lines = listed.read_text("utf-8-sig").splitlines() if listed.exists() else CIFAR_CLASSES
    names = tuple(line.strip() for line in lines if line.strip())
    train, test = read(_matching(folder, r"data_batch_\d+\.bin")), read([_only(folder, r"test_batch\.bin")])
    return Source(*train, *test, names, mirror_keeps_label=names == CIFAR_CLASSES)


def _matching(folder: Path, pattern: str) -> list[Path]:
    """A file that lies there both packed and unpacked counts once."""
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        match = re.fullmatch(rf"(?!\.)({pattern})(\.gz|\.xz)?", path.name.lower())
        if match and path.is_file():
            found.setdefault(match[1], path)
    return list(found.values())


def _only(folder: Path, pattern: str) -> Path:
    paths = _matching(folder, pattern)
    if len(paths) != 1:
        raise BadInput(f"{folder} needs exactly one file named like {pattern}, and has {len(paths)}")
    return paths[0]


def _opened(path: Path) -> IO[bytes]:
    opener: Any = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix.lower(), open)
    return opener(path, "rb")
