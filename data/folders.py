"""Folders of images or recordings: which are parts of the split, which are classes, and which are neither."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.system.progress import Progress
from .arrays import Wanted
from .choice import DataChoice
from .pictures import is_image, read_images
from .signals.sound_files import SOUND_SUFFIXES
from .signals.sources import Filed, folder_source
from .source import Source
from .summary import LeftOut, counted
from .tables import TABLE_SUFFIXES

MAX_FILES = 1_000_000
TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
_IMAGES = "images"
_RECORDINGS = "recordings"
_ROLES = {
    role: re.compile(rf"(.*[_ .-])?({word})(set|data|images|imgs|split)?\d*([_ .-].*)?", re.IGNORECASE)
    for role, word in {
        TRAIN: "train(ing)?",
        VALIDATION: "val(id|idate|idation)?|dev",
        TEST: "test(ing)?|eval(uation)?|hold[_ -]?out",
    }.items()
}
_FIRST_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
"""The data of a model of format 1 or 2 had no other images."""
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".jxl", ".svg", ".eps", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr")
_UNREAD_SOUND_SUFFIXES = (".mp3", ".ogg", ".opus", ".m4a", ".aac", ".wma", ".aif", ".aiff")
_UNLABELLED = re.compile("unlabell?ed|unsorted|unclassified", re.IGNORECASE)
_ANNOTATIONS = frozenset(("masks", "labels", "annotations"))
_FEWEST_GROUPS = 5  # in each class; with fewer, its inner folders are more likely kinds than recordings


class _File(NamedTuple):
    folders: tuple[str, ...]
    """The folders above it whose roles are still open."""
    path: Path

    def without(self, level: int) -> _File:
        return _File(self.folders[:level] + self.folders[level + 1 :], self.path)


def read_folders(root: Path, choice: DataChoice, wanted: Wanted | None, progress: Progress) -> Source | None:
    """Gives None if there are neither images nor recordings."""
    is_first_split = bool(wanted and wanted.has_first_split)
    tree = _Tree(root, choice.label_level, wanted.classes if wanted else ())
    files = tree.samples(is_first_split, choice.layout.cuts)
    if not files:
        return None
    if files[0].path.suffix.lower() not in TABLE_SUFFIXES:
        choice.require_no_columns(root)
    parts = tree.parts(files)
    if not is_first_split:
        parts = tree.labelled(parts)
    elif len(parts) == len(_ROLES):
        tree.leave_out(parts.pop(VALIDATION), "the model was made without its validation folder")
    # Beside one other folder, a validation folder does that one's missing job.
    if VALIDATION in parts and len(parts) < len(_ROLES):
        parts[TEST if TRAIN in parts else TRAIN] = parts.pop(VALIDATION)

    read = _images if tree.kind == _IMAGES else _recordings
    source = read(parts, choice, wanted, progress)
    return replace(source, left_out=(*tree.left_out, *source.left_out))


def _recordings(parts: dict[str, list[_File]], choice: DataChoice, wanted: Wanted | None, progress: Progress) -> Source:
    ordered = [parts.get(role, []) for role in _ROLES]
    every = [file for files in ordered for file in files]
    names = [name for file in every for name in file.folders[:1]]
    labels = iter(_labels(names) if names and _are_classes(names, choice, wanted) else ())
    groups = iter(() if (found := _groups(parts[TRAIN])) is None else found.tolist())
    filed = [[Filed(file.path, next(labels, None), next(groups, None)) for file in files] for files in ordered]
    return folder_source(filed, choice, wanted, progress)


def _are_classes(folders: list[str], choice: DataChoice, wanted: Wanted | None) -> bool:
    """Logs with a label column may lie in a folder for each person or day."""
    if choice.columns.labels:
        return choice.columns.has_no_label
    if not (wanted and wanted.task and wanted.columns and wanted.columns.labels):
        return True
    return not set(folders).isdisjoint(wanted.classes or [choice.task.normal])


def _images(parts: dict[str, list[_File]], choice: DataChoice, wanted: Wanted | None, progress: Progress) -> Source:
    known = parts[TRAIN] + parts.get(VALIDATION, [])
    every = known + parts.get(TEST, [])
    images, has_fixed_units = read_images([file.path for file in every], wanted, progress, choice.layout.sides)
    labels = _labels([file.folders[0] for file in every]) if known[0].folders else None
    has_test = TEST in parts
    return Source(
        images[: len(known)],
        None if labels is None else labels[: len(known)],
        images[len(known) :] if has_test else None,
        labels[len(known) :] if has_test and labels is not None else None,
        validation_count=len(parts.get(VALIDATION, ())),
        label_title="the folders' names",
        groups=_groups(parts[TRAIN]),
        group_title="the folders inside a class",
        has_fixed_units=has_fixed_units,
        is_laid_out=bool(choice.layout.sides or choice.layout.channels),
    )


@dataclass
class _Tree:
    root: Path
    label_level: int | None
    classes: Collection[str]
    """A folder with the name of one of the model's classes is that class."""
    left_out: list[LeftOut] = field(default_factory=list)
    kind: str = _IMAGES
    """What the samples' files are."""

    def samples(self, is_first_split: bool, cuts: bool) -> list[_File]:
        """The images, unless there are more sounds or the user cuts windows. Tables beside them are mere notes."""
        files = list(islice(_walk(self.root, (), set()), MAX_FILES + 1))
        if len(files) > MAX_FILES:
            raise BadInput(f"{self.root} has more than {MAX_FILES:,} files; give a part of them")

        def ending_in(suffixes: Collection[str]) -> list[_File]:
            return [file for file in files if file.path.suffix.lower() in suffixes]

        images = ending_in(_FIRST_SUFFIXES) if is_first_split else [file for file in files if is_image(file.path)]
        sounds = ending_in(SOUND_SUFFIXES)
        if is_first_split or (images and len(images) >= len(sounds) and not cuts):
            chosen = images
            unreadable = [] if is_first_split else ending_in(_UNREADABLE_SUFFIXES)
        else:
            self.kind = _RECORDINGS
            chosen = sounds or max((ending_in([suffix]) for suffix in (*TABLE_SUFFIXES, ".npy")), key=len)
            if images and not chosen:
                raise BadInput(f"--window and --hop are for recordings, and {self.root} holds images; leave them out")
            unreadable = ending_in(_UNREAD_SOUND_SUFFIXES if chosen else _UNREAD_SOUND_SUFFIXES + _UNREADABLE_SUFFIXES)
        if path := next((file.path for file in unreadable if file.folders), None):
            if path.suffix.lower() in _UNREAD_SOUND_SUFFIXES:
                raise BadInput(f"{path} is no WAV or FLAC file; convert such files, or remove them")
            raise BadInput(f"Pillow cannot read {path}; convert such files to PNG or JPEG, or remove them")
        taken = set(chosen)
        self.leave_out([file for file in files if file not in taken], f"not read as {self.kind}")
        return chosen

    def parts(self, files: list[_File]) -> dict[str, list[_File]]:
        """The files of each part. The first of a file's folders is then its class, if it has one."""
        files = self._unwrapped(files)
        level, roles = self._roles(files)
        parts = defaultdict(list)
        for file in files:
            parts[roles.get(file.folders[level]) if roles else TRAIN].append(file.without(level) if roles else file)
        self.leave_out(parts.pop(None, []), "beside the train and test folders")
        parts = {role: self._by_class(self._unwrapped(members)) for role, members in parts.items()}
        if any(members[0].folders for members in parts.values()):
            for role in [role for role, members in parts.items() if not members[0].folders]:
                if role == TRAIN:
                    raise BadInput(
                        f"the training {self.kind} of {self.root} are in no class folders; sort them into some"
                    )
                self.leave_out(parts.pop(role), "in no class folder")
        return parts if len(parts) > 1 else {TRAIN: next(iter(parts.values()))}

    def labelled(self, parts: dict[str, list[_File]]) -> dict[str, list[_File]]:
        """Leaves out the folders that stand among the classes but are none."""
        names = {role: {name for file in files for name in file.folders[:1]} for role, files in parts.items()}
        known = names.get(TRAIN, set())
        folded = {name.casefold() for name in known - set(self.classes)}
        if "images" in folded and (annotations := folded & _ANNOTATIONS):
            raise BadInput(
                f"{self.root} has the folders images and {min(annotations)}, which are no classes; "
                "sort the images into a folder for each class"
            )
        if len(known) < 2:
            return parts
        strangers = {name for name in known if _UNLABELLED.fullmatch(name)}
        # torchvision needs a folder around test images that have no labels.
        if len(names.get(TEST, ())) == 1:
            strangers |= names[TEST] - known
        strangers -= set(self.classes)
        self.leave_out([file for files in parts.values() for file in files if file.folders[0] in strangers], "no label")
        kept = {role: [file for file in files if file.folders[0] not in strangers] for role, files in parts.items()}
        return {role: files for role, files in kept.items() if files} if kept[TRAIN] else parts

    def leave_out(self, files: list[_File], why: str) -> None:
        if files:
            example = files[0].path.relative_to(self.root)
            self.left_out.append(LeftOut(f"{counted(len(files), 'file')}, such as {example}", why))

    def _unwrapped(self, files: list[_File]) -> list[_File]:
        """Steps into a folder that only wraps others, as unpacking an archive leaves one."""
        loose = [file for file in files if not file.folders]
        if len(loose) == len(files):
            return files
        if 2 * len(loose) > len(files):
            raise BadInput(
                f"{loose[0].path.parent} has both {self.kind} and folders of {self.kind}; move all of them into a "
                "folder for each class, or move the folders away"
            )
        self.leave_out(loose, "in no class folder")
        files = [file for file in files if file.folders]
        name = files[0].folders[0]
        if name in self.classes or any(file.folders[0] != name for file in files):
            return files
        is_wrapper = _role(name) or 2 * sum(len(file.folders) > 1 for file in files) > len(files)
        return self._unwrapped([file.without(0) for file in files]) if is_wrapper else files

    def _roles(self, files: list[_File]) -> tuple[int, dict[str, str]]:
        """The level whose folders are the parts of a split, and their roles. It may lie inside the classes."""
        for level in range(min(2, *(len(file.folders) for file in files))):
            names = {file.folders[level] for file in files}
            roles = {name: role for name in names if (role := _role(name))}
            if len(set(roles.values())) != len(roles) or len(roles) < 2 or names <= set(self.classes):
                continue
            # Among vehicles, `train` is a class; a part of a split would hold class folders.
            hold_folders = any(len(file.folders) > level + 1 for file in files if file.folders[level] in roles)
            if len(roles) == len(names) or hold_folders:
                return level, roles
        return 0, {}

    def _by_class(self, files: list[_File]) -> list[_File]:
        if self.label_level:
            return _labelled_by_level(files, self.label_level)
        pairs = {file.folders[:2] for file in files if len(file.folders) > 1}
        shared = sorted(name for name, count in Counter(inner for _, inner in pairs).items() if count > 1)
        outer = sorted({outer for outer, _ in pairs})
        if len(shared) > 1 and not set(outer) <= set(self.classes):
            if set(shared) <= set(self.classes):
                return _labelled_by_level(files, 2)
            raise BadInput(
                f"the folders {', '.join(outer[:3])} of {self.root} each hold folders such as {', '.join(shared[:3])}. "
                "If the inner ones are the classes, add --label-level 2, or name splits train and test; "
                "if the outer ones are, add --label-level 1"
            )
        return files


def _labelled_by_level(files: list[_File], level: int) -> list[_File]:
    """`level` counts from 1."""
    if shallow := next((file for file in files if len(file.folders) < level), None):
        raise BadInput(f"{shallow.path} lies above the class folders, which are on level {level}; move it into one")
    return [_File((file.folders[level - 1], *file.without(level - 1).folders), file.path) for file in files]


def _walk(folder: Path, above: tuple[str, ...], visited: set[Path]) -> Iterator[_File]:
    """A folder's own files come first. Links are followed, but to each folder only once."""
    visited.add(folder.resolve())
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    inner = [path for path in entries if path.is_dir()]
    yield from (_File(above, path) for path in sorted(set(entries) - set(inner)))
    for path in inner:
        if path.resolve() not in visited:
            yield from _walk(path, (*above, path.name), visited)


def _role(name: str) -> str | None:
    roles = [role for role, pattern in _ROLES.items() if pattern.fullmatch(name)]
    return roles[0] if len(roles) == 1 else None


def _labels(names: list[str]) -> NDArray[Any]:
    """Numbered folders sort as numbers, unless two of them spell the same number."""
    different = set(names)
    are_numbers = all(name.isdecimal() and int(name) <= np.iinfo(np.int64).max for name in different)
    if are_numbers and len(set(map(int, different))) == len(different):
        return np.array(list(map(int, names)), np.int64)
    return np.array(names)


def _groups(files: list[_File]) -> NDArray[Any] | None:
    """The frames of one video, or the pictures of one person, often have a folder inside their class."""
    if not all(len(file.folders) > 1 for file in files):
        return None
    groups_of_class = Counter(label for label, _ in {file.folders[:2] for file in files})
    return np.array([file.folders[1] for file in files]) if min(groups_of_class.values()) >= _FEWEST_GROUPS else None
