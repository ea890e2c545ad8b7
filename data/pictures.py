"""A user's image files as a model's inputs."""

import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..core.encoding import FULL_SCALE, Numbers, are_pixels
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.system.programs import cores
from ..core.system.progress import Progress, silent
from .arrays import Wanted, require_size
from .scaling import fitted_pixels

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Pillow only recognises the first five, and hands EPS to Ghostscript, which would run the program in it.
_UNREAD_FORMATS = ("BUFR", "GRIB", "HDF5", "MPEG", "WMF", "EPS")
_LARGEST_KEPT_SIDE = 64
_SHRUNK_SIDE = 32
_SAMPLED_FILES = 64
_DEEP_WHITE = 0xFFFF
_DARKEST_DEEP_COLOUR = 16  # the top byte of 12-bit values stays below this


class Depth(Enum):
    """What becomes of an image with more than 8 bits."""

    WHOLE = auto()
    """Its values are kept, as if an array held them."""
    BYTES = auto()
    """It keeps its top 8 bits, unless its values all fit in the bottom 8."""
    TOP_BYTE = auto()
    """It keeps its top 8 bits, as it always did for models of formats 1 and 2."""


@cache
def _formats() -> dict[str, str]:
    """The format of each suffix that Pillow reads."""
    known = Image.registered_extensions()
    return {suffix: name for suffix, name in known.items() if name in Image.OPEN and name not in _UNREAD_FORMATS}


def is_image(path: Path) -> bool:
    """Goes by the suffix, and by the contents where there is none."""
    if path.suffix not in ("", "."):
        return path.suffix.lower() in _formats()
    try:
        with _opened(path):
            return True
    except OSError, ValueError:
        return False


def _opened(path: Path) -> Any:
    readable = set(_formats().values())
    return Image.open(path, formats=[name for name in Image.ID if name in readable])


def _loaded(path: Path) -> Image.Image:
    try:
        with _opened(path) as file:
            return ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is no whole image that Pillow knows"
        raise BadInput(f"cannot read {path}: {cause}; give a PNG or JPEG file") from error


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def read_image(path: Path, shape: Shape, depth: Depth = Depth.BYTES) -> NDArray[Any]:
    """Gives uint8, or float32 for `Depth.WHOLE`."""
    if shape.channels not in _MODES:
        raise BadInput(f"the model takes {shape}, which no image file holds; give a CSV, .npy or .npz file")
    image = _loaded(path)
    size = shape.width, shape.height
    if depth is Depth.WHOLE:
        if not _is_deep(image):
            raise BadInput(f"{path} has 8-bit pixels, and the model takes numbers of more bits; save all images alike")
        values = np.asarray(Image.fromarray(np.asarray(image, np.float32)).resize(size, Image.Resampling.BILINEAR))
        return np.broadcast_to((values if image.mode == "F" else np.rint(values))[..., None], shape)
    if _is_deep(image):
        image = Image.fromarray(_as_bytes(path, np.asarray(image), depth))
    is_opaque = not image.has_transparency_data or np.asarray(image.convert("RGBA"))[..., 3].min() == FULL_SCALE
    if shape.channels in (1, 3) and not is_opaque:
        raise BadInput(f"{path} is partly transparent; save it on the background that the training images have")
    return np.asarray(image.convert(_MODES[shape.channels]).resize(size, Image.Resampling.BILINEAR)).reshape(shape)


def _as_bytes(path: Path, values: NDArray[Any], depth: Depth) -> NDArray[np.uint8]:
    """Pillow's own conversion would clip the values at 255."""
    highest = values.max()
    is_float = values.dtype.kind == "f"
    if not (values.min() >= 0 and highest <= (FULL_SCALE if is_float else _DEEP_WHITE)):
        raise BadInput(f"{path} has values from {values.min():g} to {highest:g}; save it with 8 or 16 bits")
    if is_float:
        return np.rint(values * FULL_SCALE if highest <= 1 else values).astype(np.uint8)
    return (values if highest <= FULL_SCALE and depth is Depth.BYTES else values >> 8).astype(np.uint8)


def resized(images: NDArray[Any], sides: tuple[int, int]) -> NDArray[Any]:
    """An array's images at another height and width, as their files would be."""
    if images.shape[1:3] == sides:
        return images
    count, _, _, channels = images.shape
    kind = np.dtype(np.uint8 if images.dtype == np.uint8 else np.float32)
    require_size("the data at this --size", count * math.prod(sides) * channels * kind.itemsize)
    result = np.empty((count, *sides, channels), kind)
    for index, channel in np.ndindex(count, channels):
        plane = Image.fromarray(images[index, ..., channel].astype(kind))
        result[index, ..., channel] = np.asarray(plane.resize((sides[1], sides[0]), Image.Resampling.BILINEAR))
    # Pixels must stay pixels, in whatever type they were saved.
    return np.rint(result) if kind != np.uint8 and are_pixels(images) and images.max() > 1 else result


def read_images(
    files: Sequence[Path], wanted: Wanted | None, progress: Progress = silent, sides: tuple[int, int] | None = None
) -> tuple[NDArray[Any], bool]:
    """Also tells whether the files have 8 bits, which leave no doubt about their units. `sides` are `--size`."""
    sampled = files[:: max(1, len(files) // _SAMPLED_FILES)]
    looks = [_look(path) for path in sampled]
    depth = _depth(looks, wanted)
    if all(look.lost_bits and look.highest < _DARKEST_DEEP_COLOUR for look in looks):
        raise BadInput(
            f"{files[0]} has 16-bit colours, of which Pillow reads the top 8 bits, and those are black; "
            "save the images with 8 bits, or give their values in an .npz file"
        )
    # A model that takes its pixels as one long row does not say what size they had.
    shape = wanted.shape if wanted and wanted.shape and wanted.shape.pixels > 1 else _usual_shape(looks, sides)
    images = _stacked(files, shape, depth, progress)
    if depth is Depth.WHOLE and not (wanted and wanted.encoding) and fitted_pixels(images):
        # The model will take pixels, so its data is read now as it will be read later.
        images = _stacked(files, shape, Depth.BYTES, progress)
    return images, depth is not Depth.WHOLE and not any(look.is_deep for look in looks)


def _stacked(files: Sequence[Path], shape: Shape, depth: Depth, progress: Progress) -> NDArray[Any]:
    kind = np.dtype(np.float32 if depth is Depth.WHOLE else np.uint8)
    require_size(files[0].parent, len(files) * shape.size * kind.itemsize)
    images = np.empty((len(files), *shape), kind)
    with ThreadPoolExecutor(cores()) as pool:
        for index, image in enumerate(pool.map(partial(read_image, shape=shape, depth=depth), files)):
            progress("Reading the images", index / len(files))
            images[index] = image
    return images


class _Look(NamedTuple):
    size: tuple[int, int]
    is_deep: bool
    lost_bits: bool
    """Whether it has 16-bit colours, of which Pillow keeps the top 8."""
    has_colour: bool
    highest: float


def _look(path: Path) -> _Look:
    image = _loaded(path)
    is_deep = _is_deep(image)
    values = np.asarray(image)[..., None] if is_deep else np.asarray(image.convert("RGB"))
    with _opened(path) as file:
        lost_bits = not is_deep and any(re.search(";16[BLN]", str(arguments)) for *_, arguments in file.tile)
    return _Look(image.size, is_deep, lost_bits, bool(np.ptp(values, axis=2).any()), float(values.max()))


def _depth(looks: Sequence[_Look], wanted: Wanted | None) -> Depth:
    if wanted and wanted.encoding:
        if isinstance(wanted.encoding, Numbers):
            return Depth.WHOLE
        return Depth.TOP_BYTE if wanted.has_first_split else Depth.BYTES
    if not all(look.is_deep for look in looks):
        return Depth.BYTES
    # A model from elsewhere mostly takes images that use all 16 bits as fractions of white.
    return Depth.BYTES if wanted and 2 * max(look.highest for look in looks) > _DEEP_WHITE else Depth.WHOLE


def _usual_shape(looks: Sequence[_Look], sides: tuple[int, int] | None) -> Shape:
    """The median size, shrunk to what a small FPGA can take; in colour if any image is."""
    size = np.median([look.size for look in looks], axis=0)
    if size.max() > _LARGEST_KEPT_SIDE:
        size = size * _SHRUNK_SIDE / size.max()
    height, width = sides or np.rint(size[::-1]).clip(1).astype(int).tolist()
    return Shape(height, width, 3 if any(look.has_colour for look in looks) else 1)
