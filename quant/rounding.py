"""Finds whole weights whose sums stay close to those of fractional ones.

The error is `(weights - whole).T @ hessian @ (weights - whole)`. Arrays are batches, operands, outputs.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core.network import Interval

Floats = NDArray[np.floating]

_BLOCK = 64
_SHIFTS = np.linspace(-1, 1, 17, dtype=np.float32)


def nearest(values: Floats, bits: int) -> Floats:
    if bits == 1:
        return np.copysign(np.ones_like(values), values)
    low, high = Interval.of_weights(bits)
    return np.minimum(np.maximum(np.rint(values), low), high)


def round_in_turn(weights: Tensor, factor: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Later weights make up for each rounding, as in Frantar et al.'s GPTQ. Also gives each output's error.

    `factor` is upper triangular, with `hessian = factor @ factor.T`, so each step sees only the errors before it.
    """
    diagonal = factor.diagonal(dim1=1, dim2=2)
    feedback = (factor / diagonal[:, None]).mT.contiguous()
    errors, total = torch.zeros_like(weights), torch.zeros_like(weights[:, 0])
    for start in range(0, weights.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = torch.baddbmm(weights[:, block], feedback[:, block, :start], errors[:, :start]).numpy()
        original, near, missed = weights[:, block].numpy(), feedback[:, block, block].numpy(), errors[:, block].numpy()
        for index in range(wanted.shape[1]):
            wanted[:, index] += (near[:, index, None, :index] @ missed[:, :index])[:, 0]
            missed[:, index] = original[:, index] - nearest(wanted[:, index], bits)
        total += (
            ((torch.from_numpy(wanted) - weights[:, block] + errors[:, block]) * diagonal[:, block, None])
            .square()
            .sum(1)
        )
    return (weights - errors).round_(), total


def shifted_for_softmax(weights: Tensor, factor: Tensor, steps: Floats, bits: int) -> tuple[Tensor, float]:
    """What all scores have in common changes no class, so each operand's weights may move together to where they
    round best. Gives the moved weights, for `round_in_turn`, and the error that it will leave."""
    diagonal = factor[0].diagonal().numpy()
    feedback, moved = np.ascontiguousarray((factor[0].numpy() / diagonal).T), weights[0].numpy().copy()
    errors, total, steps = np.zeros_like(moved), 0.0, steps.astype(np.float32)
    shifts = _SHIFTS[:, None] * steps.mean()
    for index in range(len(moved)):
        wanted = moved[index] + feedback[index, :index] @ errors[:index]
        found = nearest((wanted + shifts) / steps, bits) * steps
        spreads = (wanted - found).var(axis=1)
        best = found[spreads.argmin()]
        moved[index] += (best - wanted).mean()
        errors[index], total = moved[index] - best, total + float(spreads.min() * diagonal[index] ** 2)
    return torch.from_numpy(moved)[None], total


def descend(weights: Tensor, whole: Tensor, hessian: Tensor, bits: int, sweeps: int) -> tuple[Tensor, Tensor]:
    """Moves one weight at a time to its best level. Also gives the fractional value that each would like best."""
    whole, liked = whole.clone(), weights.clone()
    pulls = hessian / hessian.diagonal(dim1=1, dim2=2)[..., None]
    errors = weights - whole
    for _ in range(sweeps):
        for start in range(0, weights.shape[1], _BLOCK):
            block = slice(start, start + _BLOCK)
            liked[:, block] = torch.baddbmm(whole[:, block], pulls[:, block], errors)
            wanted, current, near = liked[:, block].numpy(), whole[:, block].numpy(), pulls[:, block, block].numpy()
            moves = np.zeros_like(current)
            for index in range(wanted.shape[1]):
                wanted[:, index] -= (near[:, index, None, :index] @ moves[:, :index])[:, 0]
                moves[:, index] = nearest(wanted[:, index], bits) - current[:, index]
            current += moves
            errors[:, block] -= torch.from_numpy(moves)
    return whole, liked
