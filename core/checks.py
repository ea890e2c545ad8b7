"""Compares what an export computed with the golden model, and says where they first part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import golden
from .encoding import Codes
from .errors import CheckFailed
from .network import Network

LayerOutputs = Mapping[str, NDArray[Any]]
"""One image's values for each layer, in row, column, channel order."""


@dataclass(frozen=True)
class Check:
    images: int
    mismatches: int


class Mismatch(CheckFailed):
    def __init__(self, message: str, check: Check, image: int, layer: str) -> None:
        super().__init__(message)
        self.details = vars(check) | {"image": image, "layer": layer}


def require_equal(
    backend: str,
    network: Network,
    images: Codes,
    scores: NDArray[Any],
    layer_outputs: Callable[[int], LayerOutputs],
) -> Check:
    """`layer_outputs` is asked for the first image whose scores differ, and for no other."""
    expected = golden.run(network, images)
    if scores.shape != expected.shape:
        raise CheckFailed(f"{backend} gave scores of shape {scores.shape} where {expected.shape} were due")
    wrong = np.flatnonzero((scores != expected).any(axis=1))
    check = Check(len(images), len(wrong))
    if not len(wrong):
        return check
    image = int(wrong[0])
    truth = golden.trace(network, images[image : image + 1])
    found = {**layer_outputs(image), network.graph.output: scores[image]}
    layer = next(
        name for name in truth if name in found and not np.array_equal(found[name].ravel(), truth[name].ravel())
    )
    raise Mismatch(
        f"{backend} differs from the golden model on {len(wrong)} of {len(images)} samples. "
        f"Sample {image} first differs in layer {layer}: {_first_difference(found[layer], truth[layer][0])}",
        check,
        image,
        layer,
    )


def _first_difference(found: NDArray[Any], expected: NDArray[Any]) -> str:
    if found.size != expected.size:
        return f"{found.size} values instead of {expected.size}"
    found = found.reshape(expected.shape)
    row, column, channel = place = tuple(np.argwhere(found != expected)[0])
    return f"row {row}, column {column}, channel {channel} is {int(found[place])}, not {expected[place]}"
