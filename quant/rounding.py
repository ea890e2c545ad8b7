"""Finds whole weights whose sums stay close to those of fractional ones.

The error is `(weights - found).T @ hessian @ (weights - found)`, plus the noise of an approximate multiplier.
Arrays are batches, operands, outputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .levels import Floats, Levels, nearest

_BLOCK = 64  # operands that are rounded one by one between two matrix products
_SHIFTS = np.linspace(-1, 1, 17, dtype=np.float32)  # in weight levels
_OUTPUT_BLOCKS = 4  # each is a whole pass over the operands, and twice as many gain only a tenth
_OUTPUT_DAMPING = 0.2
_LEAST_CURVATURE = 1e-3  # of the mean, for a unit that was never active


class Solution(NamedTuple):
    fractional: Tensor
    """What each weight would best be, given the levels of the others."""
    levels: Tensor


def gptq(weights: Tensor, factor: Tensor, powers: Tensor, levels: Levels) -> tuple[Tensor, Tensor]:
    """Frantar et al.'s GPTQ: later weights make up for each rounding. Gives the levels and each output's error.

    `factor` is upper triangular, with `hessian = factor @ factor.T`, so each operand sees only the errors before it.
    `powers` has each operand's mean square.
    """
    diagonal = factor.diagonal(dim1=1, dim2=2)[..., None]
    feedback = (factor.mT / diagonal).contiguous()
    noise_prices = (powers / diagonal.square()).numpy()
    found = torch.zeros_like(weights)
    errors = torch.zeros_like(weights)
    total = torch.zeros_like(weights[:, 0])
    for start in range(0, weights.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = torch.baddbmm(weights[:, block], feedback[:, block, :start], errors[:, :start]).numpy()
        # NumPy's views of the same memory have less overhead for each call than torch's.
        block_weights = weights[:, block].numpy()
        block_feedback = feedback[:, block, block].numpy()
        block_found = found[:, block].numpy()
        block_errors = errors[:, block].numpy()
        for index in range(wanted.shape[1]):
            wanted[:, index] += (block_feedback[:, index, None, :index] @ block_errors[:, :index])[:, 0]
            block_found[:, index] = levels.best(wanted[:, index], noise_prices[:, start + index])
            block_errors[:, index] = block_weights[:, index] - block_found[:, index]
        total += (torch.from_numpy(wanted - block_found) * diagonal[:, block]).square().sum(1)
        total += (torch.from_numpy(levels.unusual_noise(block_found)) * powers[:, block]).sum(1)
    return found, total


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


def coordinate_descent(
    weights: Tensor, start_levels: Tensor, hessian: Tensor, powers: Tensor, levels: Levels, sweeps: int
) -> Solution:
    """Moves one weight at a time to its best level."""
    found = start_levels.clone()
    optima = weights.clone()
    diagonal = hessian.diagonal(dim1=1, dim2=2)[..., None]
    couplings = hessian / diagonal
    noise_prices = (powers / diagonal).numpy()
    errors = weights - found
    for _ in range(sweeps):
        for start in range(0, weights.shape[1], _BLOCK):
            block = slice(start, start + _BLOCK)
            optima[:, block] = torch.baddbmm(found[:, block], couplings[:, block], errors)
            wanted = optima[:, block].numpy()
            current = found[:, block].numpy()
            block_couplings = couplings[:, block, block].numpy()
            moves = np.zeros_like(current)
            for index in range(wanted.shape[1]):
                wanted[:, index] -= (block_couplings[:, index, None, :index] @ moves[:, :index])[:, 0]
                moves[:, index] = levels.best(wanted[:, index], noise_prices[:, start + index]) - current[:, index]
            current += moves
            errors[:, block] -= torch.from_numpy(moves)
    return Solution(optima, found)


def across_outputs(weights: Tensor, output_hessian: Tensor, solve: Callable[[Tensor], Solution]) -> Solution:
    """GPTQ's idea along the other axis: later outputs make up for the errors of earlier ones, as the scores see them.

    Many hidden units feed few scores, so most of their errors can be made to cancel.
    """
    diagonal = output_hessian.diagonal()
    order = diagonal.argsort(descending=True, stable=True)
    damped = output_hessian / diagonal.mean().clamp(min=torch.finfo().tiny)
    damped.diagonal().mul_(1 + _OUTPUT_DAMPING).add_(_LEAST_CURVATURE)
    factor = upper_factor(damped[order][:, order])
    result = Solution(torch.zeros_like(weights), torch.zeros_like(weights))
    start = 0
    for outputs in order.chunk(_OUTPUT_BLOCKS):
        block = slice(start, start + len(outputs))
        feedback = torch.linalg.solve_triangular(factor[block, block], factor[:start, block], upper=True, left=False)
        errors = (weights - result.levels)[..., order[:start]]
        result.fractional[..., outputs], result.levels[..., outputs] = solve(weights[..., outputs] + errors @ feedback)
        start = block.stop
    return result


def upper_factor(hessian: Tensor) -> Tensor:
    """Flipping both axes turns the library's lower Cholesky factor into the upper one that GPTQ needs."""
    return torch.linalg.cholesky(hessian.flip(-2, -1)).flip(-2, -1)
