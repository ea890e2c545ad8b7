"""Finds whole weights whose sums stay close to those of fractional ones.

The error is `(weights - whole).T @ hessian @ (weights - whole)`. Arrays are batches, operands, outputs.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.network import Interval

Floats = NDArray[np.floating]

_BLOCK = 64  # operands that are rounded one by one between two matrix products
_SHIFTS = np.linspace(-1, 1, 17, dtype=np.float32)  # in weight levels


def nearest(values: Floats, bits: int) -> Floats:
    if bits == 1:
        return np.copysign(np.ones_like(values), values)
    low, high = Interval.of_weights(bits)
    return np.minimum(np.maximum(np.rint(values), low), high)


def gptq(weights: Tensor, factor: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Frantar et al.'s GPTQ: later weights make up for each rounding. Gives the whole weights and each output's error.

    `factor` is upper triangular, with `hessian = factor @ factor.T`, so each operand sees only the errors before it.
    """
    diagonal = factor.diagonal(dim1=1, dim2=2)
    feedback = (factor / diagonal[:, None]).mT.contiguous()
    errors = torch.zeros_like(weights)
    total = torch.zeros_like(weights[:, 0])
    for start in range(0, weights.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = torch.baddbmm(weights[:, block], feedback[:, block, :start], errors[:, :start]).numpy()
        # NumPy's views of the same memory have less overhead for each call than torch's.
        block_weights = weights[:, block].numpy()
        block_feedback = feedback[:, block, block].numpy()
        block_errors = errors[:, block].numpy()
        for index in range(wanted.shape[1]):
            wanted[:, index] += (block_feedback[:, index, None, :index] @ block_errors[:, :index])[:, 0]
            block_errors[:, index] = block_weights[:, index] - nearest(wanted[:, index], bits)
        left = torch.from_numpy(wanted) - weights[:, block] + errors[:, block]
        total += (left * diagonal[:, block, None]).square().sum(1)
    return (weights - errors).round_(), total


def shifted_for_softmax(weights: Tensor, factor: Tensor, scales: Floats, bits: int) -> tuple[Tensor, float]:
    """Moves each operand's weights together to where they round best, since that changes no class.

    Gives the moved weights, for `gptq`, and the error that it will leave.
    """
    diagonal = factor[0].diagonal().numpy()
    feedback = np.ascontiguousarray((factor[0].numpy() / diagonal).T)
    scales = scales.astype(np.float32)
    shifts = _SHIFTS[:, None] * scales.mean()
    moved = weights[0].numpy().copy()
    errors = np.zeros_like(moved)
    total = 0.0
    for index in range(len(moved)):
        wanted = moved[index] + feedback[index, :index] @ errors[:index]
        found = nearest((wanted + shifts) / scales, bits) * scales
        variances = (wanted - found).var(axis=1)
        best = found[variances.argmin()]
        moved[index] += (best - wanted).mean()
        errors[index] = moved[index] - best
        total += float(variances.min() * diagonal[index] ** 2)
    return torch.from_numpy(moved)[None], total


def coordinate_descent(weights: Tensor, whole: Tensor, hessian: Tensor, bits: int, sweeps: int) -> Tensor:
    """Moves one weight at a time to its best level. Gives fractional weights whose nearest levels are those."""
    whole = whole.clone()
    optima = weights.clone()
    couplings = hessian / hessian.diagonal(dim1=1, dim2=2)[..., None]
    errors = weights - whole
    for _ in range(sweeps):
        for start in range(0, weights.shape[1], _BLOCK):
            block = slice(start, start + _BLOCK)
            optima[:, block] = torch.baddbmm(whole[:, block], couplings[:, block], errors)
            wanted = optima[:, block].numpy()
            current = whole[:, block].numpy()
            block_couplings = couplings[:, block, block].numpy()
            moves = np.zeros_like(current)
            for index in range(wanted.shape[1]):
                wanted[:, index] -= (block_couplings[:, index, None, :index] @ moves[:, :index])[:, 0]
                moves[:, index] = nearest(wanted[:, index], bits) - current[:, index]
            current += moves
            errors[:, block] -= torch.from_numpy(moves)
    return optima
