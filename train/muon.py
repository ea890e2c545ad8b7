"""Muon (K. Jordan et al., 2024): momentum, with each layer's step made orthogonal.

torch's own works in bfloat16, which most processors only emulate, and takes no convolution's weights.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_ITERATIONS = 5


class Muon:
    def __init__(self, weights: Sequence[Tensor], weight_decay: float) -> None:
        self.weights, self.weight_decay = weights, weight_decay
        self.momenta = [torch.zeros_like(each) for each in weights]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        for weights, momentum in zip(self.weights, self.momenta, strict=True):
            gradient, weights.grad = weights.grad, None
            assert gradient is not None
            update = gradient.lerp_(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            update = orthogonal(update) if len(update) <= update.shape[1] else orthogonal(update.T).T
            # At this size a step is as long as Adam's, so that both take one rate.
            size = 0.2 * max(update.shape) ** 0.5
            weights.mul_(1 - rate * self.weight_decay).addcmul_(update.reshape(weights.shape), rate, value=-size)


def orthogonal(wide: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    first, third, fifth = _NEWTON_SCHULZ
    wide = wide / (wide.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), wide, beta=first)
    return wide
