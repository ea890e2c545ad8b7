"""A user's image file as a model's input."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.network import Images

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def read_image(path: Path, shape: Shape) -> Images:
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
    if shape.channels in (1, 3) and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise BadInput(f"{path} is partly transparent; save it on the background that the training images have")
    resized = image.convert(_MODES[shape.channels]).resize((shape.width, shape.height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(shape)
