"""A user's image files as a model's inputs."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core.encoding import Codes
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.system.programs import cores
from ..core.system.progress import Progress
from .arrays import require_size
from .dataset import Source

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
_SPLITS = ("train(ing)?",), ("test(ing)?", "val(id|idation)?")
_LARGEST_KEPT, _SHRUNK_SIDE = 64, 32
MAX_IMAGE_FILES = 1_000_000


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is no whole image that Pillow knows"
        raise BadInput(f"cannot read {path}: {cause}; give a PNG or JPEG file") from error
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise BadInput(f"{path} has 32-bit pixels of no fixed range; save it with 8 or 16 bits")
    return image


def read_image(path: Path, shape: Shape) -> Codes:
    if shape.channels not in _MODES:
        raise BadInput(f"the model takes {shape}, which no image file holds; give a CSV, .npy or .npz file")
    image = _open(path)
    if (
        image.has_transparency_data
        and shape.channels in (1, 3)
        and np.asarray(image.convert("RGBA"))[..., 3].min() < 255
    ):
        raise BadInput(f"{path} is partly transparent; save it on the background that the training images have")
    resized = image.convert(_MODES[shape.channels]).resize((shape.width, shape.height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(shape)


def read_folders(folder: Path, shape: Shape | None, progress: Progress) -> Source | None:
    """A folder for each class, alone or inside `train` and `test`; or images without labels. None if it has none."""
    parts = [path for path in _entries(folder) if path.is_dir()]
    trained, held = (
        next(
            (
                path
                for name in names
                for path in parts
                if re.fullmatch(rf"(.*[_ -])?{name}([_ -].*)?", path.name.lower())
            ),
            None,
        )
        for names in _SPLITS
    )
    if not (trained and (held or len(parts) == 1)):
        trained, held = folder, None
        inner = {
            frozenset(each.name for each in _entries(path)) for path in parts if all(map(Path.is_dir, _entries(path)))
        }
        if len(parts) > 1 and len(inner) == 1 and len(min(inner)) > 1:
            raise BadInput(
                f"{folder} seems to hold splits, each with the same classes; give one, or name them train and test"
            )
    train, test = _labelled_files(trained), _labelled_files(held) if held else {}
    if not train:
        return None
    if len(train) + len(test) > MAX_IMAGE_FILES:
        raise BadInput(f"{folder} has more than {MAX_IMAGE_FILES:,} images; give a part of them")
    shape, files = shape or _usual_shape(list(train)), [*train, *test]
    require_size(folder, len(files) * shape.size)
    images = np.empty((len(files), *shape), np.uint8)
    with ThreadPoolExecutor(cores()) as pool:
        for index, image in enumerate(pool.map(partial(read_image, shape=shape), files)):
            progress("Reading the images", index / len(files))
            images[index] = image
    labels = np.array([*train.values(), *test.values()])
    names = set(labels.tolist())
    if all(name.isdecimal() and len(name) < 19 for name in names) and len(set(map(int, names))) == len(names):
        labels = labels.astype(np.int64)
    if len(names) == 1:
        return Source(images, None, None, None)
    count = len(train)
    return Source(images[:count], labels[:count], images[count:] if test else None, labels[count:] if test else None)


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__")))


def _labelled_files(folder: Path) -> dict[Path, str]:
    def images(place: Path) -> list[Path]:
        inner = [file for path in _entries(place) if path.is_dir() and not path.is_symlink() for file in images(path)]
        return [path for path in _entries(place) if path.suffix.lower() in _SUFFIXES] + inner

    by_class = {file: path.name for path in _entries(folder) if path.is_dir() for file in images(path)}
    return by_class or dict.fromkeys(images(folder), "")


def _usual_shape(files: list[Path]) -> Shape:
    """The median size, shrunk to what a small FPGA can take; in colour if any image is."""
    sample = map(_open, files[:: max(1, len(files) // 64)])
    sizes, colours = zip(
        *((image.size, np.ptp(np.asarray(image.convert("RGB")), axis=2).any()) for image in sample), strict=True
    )
    size = np.median(sizes, axis=0)
    width, height = (
        np.rint(size if size.max() <= _LARGEST_KEPT else size * _SHRUNK_SIDE / size.max()).clip(1).astype(int).tolist()
    )
    return Shape(height, width, 3 if any(colours) else 1)
