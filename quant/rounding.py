"""Rounds weights one input at a time, and lets the later weights and the bias make up for each error.

The method is that of Frantar et al.'s GPTQ, with the bias as one more weight that is never rounded.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..core.graph import Conv, Graph, Weighted
from ..core.network import Interval

_ROWS_WANTED = 40_000
_WIDEST_GROUP = 2048  # inputs that make up for each other; keeps time and memory linear in a layer's size
_DAMPING = 0.02


class InputMoments:
    """How a layer's operands vary together, gathered over calibration batches."""

    def __init__(self, graph: Graph, layer: Weighted) -> None:
        self.layer, self.rows = layer, 0
        _, *self.window, channels = graph.weight_shape(layer)
        self.masks = np.repeat(graph.taps(layer).reshape(graph.shapes[layer.name].channels, -1), channels, axis=1)
        self.groups = torch.arange(self.masks.shape[1]).split(_WIDEST_GROUP)
        self.products = [torch.zeros(len(group) + 1, len(group) + 1) for group in self.groups]

    def add(self, source: Tensor) -> None:
        """`source` is images, rows, columns, channels."""
        if self.rows >= _ROWS_WANTED:
            return
        if isinstance(self.layer, Conv):
            height, width = self.window
            source = source[: max(1, _ROWS_WANTED // 4 // (source.shape[1] * source.shape[2]))]
            padded = functional.pad(source, (0, 0, width // 2, width // 2, height // 2, height // 2))
            source = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
        operands = source.reshape(-1, self.masks.shape[1])
        self.rows += len(operands)
        for group, products in zip(self.groups, self.products, strict=True):
            with_one = functional.pad(operands[:, group], (0, 1), value=1)
            products.addmm_(with_one.T, with_one)

    def round(self, weights: NDArray[np.floating], levels: Interval) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        """Whole weights for rows of fractional ones, and what to add to each bias, in weight steps times operands."""
        rounded, corrections = np.zeros(weights.shape, np.int8), np.zeros(len(weights))
        shapes, shape_of_row = np.unique(self.masks, axis=0, return_inverse=True)
        for index, mask in enumerate(shapes):
            rows = np.flatnonzero(shape_of_row == index)
            for group, products in zip(self.groups, self.products, strict=True):
                present = np.flatnonzero(mask[group.numpy()])
                # Errors in the busiest inputs come first, while most weights are still free to make up for them.
                present = present[np.argsort(-products.diagonal().numpy()[present], kind="stable")]
                place, with_bias = np.ix_(rows, group.numpy()[present]), np.append(present, len(group))
                rounded[place], correction = _round_in_turn(weights[place], products[with_bias][:, with_bias], levels)
                corrections[rows] += correction
        return rounded, corrections


def _round_in_turn(
    weights: NDArray[np.floating], products: Tensor, levels: Interval
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    products = products.double()
    diagonal = products.diagonal()[:-1]
    diagonal += _DAMPING * float(diagonal.sum()) / max(1, len(diagonal)) + 1e-9
    # With products = factor @ factor.T and `factor` upper triangular, each step sees only the errors before it.
    factor = torch.linalg.cholesky(products.flip(0, 1)).flip(0, 1)
    feedback = (factor / factor.diagonal()).T.contiguous().float().numpy()
    wanted = np.ascontiguousarray(weights.T, np.float32)
    errors, rounded = np.zeros_like(wanted), np.zeros_like(wanted)
    for index in range(len(wanted)):
        rounded[index] = np.rint(wanted[index] + feedback[index, :index] @ errors[:index]).clip(*levels)
        errors[index] = wanted[index] - rounded[index]
    return rounded.T, feedback[-1, :-1] @ errors
