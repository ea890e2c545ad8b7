"""Chooses the reader for a path, and reads the benchmarks' own formats: IDX and CIFAR batches."""

import gzip
import lzma
import math
import re
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.system.progress import Progress
from .arrays import Wanted, require_size
from .choice import DataChoice
from .folders import read_folders
from .numpy_files import read_arrays
from .signals.sound_files import SOUND_SUFFIXES
from .signals.sources import array_source, is_log, log_source
from .source import Source
from .tables import TABLE_SUFFIXES

_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_IDX_PATTERNS = ("train-images", "train-labels", "(t10k|test)-images", "(t10k|test)-labels")
_CIFAR_RECORD_BYTES = 1 + 3 * 32 * 32
_MOST_CIFAR_RECORDS = 100_000
CIFAR_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def read_source(path: Path, choice: DataChoice, wanted: Wanted | None, progress: Progress) -> Source:
    is_table = path.is_file() and path.suffix.lower() in TABLE_SUFFIXES
    if path.is_file() and not is_table:
        choice.require_no_columns(path)
    if path.is_file() and path.suffix.lower() in SOUND_SUFFIXES:
        raise BadInput(f"{path} is one recording; give the folder that it is in, with a folder for each class")
    if path.is_file() and path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        raise BadInput(f'{path} is a spreadsheet; save its sheet as "CSV UTF-8", and give that file')
    if path.is_file() and choice.label_level:
        raise BadInput(f"--label-level is for a folder, which {path} is not; leave it out")
    try:
        if is_table and is_log(choice.layout, wanted):
            return log_source(path, choice, wanted)
        if is_table:
            from .tables.reader import read_table

            return read_table(path, choice.columns, choice.task, wanted)
        if path.is_file():
            arrays = read_arrays(path, skips_validation=bool(wanted and wanted.has_first_split))
            return array_source(path, arrays, choice, wanted)
        if _matching(path, r"data_batch_\d+\.bin"):
            choice.require_no_columns(path)
            return _read_cifar(path)
        if _matching(path, r".*idx\d-ubyte"):
            choice.require_no_columns(path)
            idx_files = [_only(path, rf"(.*-)?{pattern}[-.]idx\d-ubyte") for pattern in _IDX_PATTERNS]
            x_train, y_train, x_test, y_test = map(_read_idx, idx_files)
            return Source(x_train, y_train, x_test, y_test, label_title="the IDX files' labels", is_benchmark=True)
        if source := read_folders(path, choice, wanted, progress):
            return source
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError) as error:
        raise BadInput(f"cannot read {path}: {error}; copy or download it again") from error
    raise BadInput(
        f"{path} holds neither images, IDX files, CIFAR binary batches nor recordings as WAV, FLAC, CSV or .npy files; "
        "give such a folder, or a CSV or .npz file"
    )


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
    train = read(_matching(folder, r"data_batch_\d+\.bin"))
    test = read([_only(folder, r"test_batch\.bin")])
    return Source(
        *train,
        *test,
        class_names=names,
        label_title="the batches' labels",
        mirror_keeps_label=names == CIFAR_CLASSES,
        is_benchmark=True,
    )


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
