"""Arrays from .npy and .npz files."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError
from typing import Any, cast
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ..core.errors import BadInput
from .arrays import require_size
from .source import Source
from .summary import LeftOut

_ADVICE = "save it with numpy.savez, with x_train, y_train, x_test and y_test as plain arrays, or give an unpacked .csv"
_CONTENTS = {"x": "x|images?|inputs?|features|data", "y": "y|labels?|targets?", "groups": "groups?"}
_PARTS = {"train": "train(ing)?|", "val": "val(id|idation)?", "test": "test(ing)?"}


def read_arrays(path: Path, *, skips_validation: bool = False) -> Source:
    """The data of a model of format 1 or 2 had no validation part of its own."""
    try:
        archive = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(archive, NpzFile):
            require_size(path, archive.nbytes)
            return Source(np.array(archive, ndmin=1), None)
        with archive:
            require_size(path, sum(entry.file_size for entry in cast(ZipFile, archive.zip).infolist()))
            keys = {"x_train": archive.files[0]} if len(archive.files) == 1 else _known_keys(path, archive.files)
            arrays = {role: np.atleast_1d(archive[key]) for role, key in keys.items()}
            unused = [LeftOut(key, "its name says no role") for key in archive.files if key not in keys.values()]
    except (ValueError, EOFError, BadZipFile, zlib.error, RuntimeError, TokenError, SyntaxError) as error:
        raise BadInput(f"{path} is not a whole .npz file of plain arrays; {_ADVICE}") from error
    _require_whole(path, arrays, has_unused=bool(unused))

    validation = {content: arrays.pop(f"{content}_val") for content in "xy" if f"{content}_val" in arrays}
    if skips_validation:
        validation = {}
    elif "x_test" not in arrays:  # the validation part then does the test part's job
        arrays |= {f"{content}_test": validation.pop(content) for content in list(validation)}

    def joined(content: str) -> NDArray[Any] | None:
        known = arrays.get(f"{content}_train")
        return np.concatenate([known, validation[content]]) if known is not None and validation else known

    inputs = joined("x")
    assert inputs is not None
    return Source(
        inputs,
        joined("y"),
        arrays.get("x_test"),
        arrays.get("y_test"),
        validation_count=len(validation.get("x", ())),
        label_title=keys.get("y_train", ""),
        groups=arrays.get("groups_train"),
        group_title=keys.get("groups_train", ""),
        left_out=tuple(unused),
    )


def _known_keys(path: Path, keys: Iterable[str]) -> dict[str, str]:
    """Maps a role such as `x_train` to the file's name for it, such as `X` or `train_images`."""
    found: dict[str, str] = {}
    for key in keys:
        for content, what in _CONTENTS.items():
            for part, which in _PARTS.items():
                is_match = re.fullmatch(rf"({what})_?({which})|({which})_?({what})", key, re.IGNORECASE)
                if is_match and (other := found.setdefault(f"{content}_{part}", key)) != key:
                    raise BadInput(f"{path} has both {other} and {key}; keep one of them")
    return found


def _require_whole(path: Path, arrays: dict[str, NDArray[Any]], has_unused: bool) -> None:
    """An array with an unknown name could be the labels, so a file that has one does not pass as unlabelled."""
    parts = [part for part in _PARTS if part == "train" or {f"x_{part}", f"y_{part}"} & arrays.keys()]
    is_labelled = has_unused or any(f"y_{part}" in arrays for part in parts)
    needed = [f"{content}_{part}" for part in parts for content in (("x", "y") if is_labelled else ("x",))]
    if missing := [role for role in needed if role not in arrays]:
        raise BadInput(f"{path} lacks {', '.join(missing)}; {_ADVICE}")
    for role, array in arrays.items():
        content, part = role.split("_")
        if len(array) != len(arrays.get(f"x_{part}", array)) or (content == "groups" and array.size != len(array)):
            raise BadInput(
                f"{role} in {path} has the shape {array.shape}; it needs one {'label' if content == 'y' else 'group'} "
                f"for each of the {len(arrays.get(f'x_{part}', array))} samples"
            )
        if part == "val" and array.shape[1:] != arrays.get(f"{content}_train", array).shape[1:]:
            raise BadInput(f"{role} in {path} has another shape than {content}_train; give both one size")
