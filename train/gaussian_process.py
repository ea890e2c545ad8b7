"""Gaussian process regression for a small table, with a length scale for each input.

The kernel is a linear one plus two Matérn 3/2 ones, which start out as a wide trend and a narrow detail. Each column is
read twice, as it is and by its rank, so that a skewed one needs no logarithm.
scikit-learn's process keeps a matrix of gradients for each length scale, which would be dozens of them here.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

Rows = NDArray[np.floating]

_FIRST_REACHES = (2, 0.5)  # each Matérn kernel's length scale, as a multiple of the root of the number of features
_FIRST_VARIANCES = (0.5, 0.05)
_FIRST_LINEAR_VARIANCE = 0.3
_FIRST_NOISE = 0.15
_LEAST_NOISE = 1e-4  # a variance, which keeps the kernel matrix invertible when rows repeat
_PRIOR_PRECISION = 0.2  # of the Gaussian prior on the logarithm of each feature's relevance
_STEPS = 30
_LEARNING_RATE = 0.2
_MEAN_DECAY = 0.8
_SQUARE_DECAY = 0.9
_EPSILON = 1e-8
MOST_TUNING_ROWS = 800  # a step takes time in the cube of their number
_ROWS_AT_ONCE = 512


class GaussianProcess:
    """It tunes its kernel to the marginal likelihood of `values`, which should have about mean 0 and spread 1."""

    def __init__(self, rows: Rows, values: Rows) -> None:
        self._features = _Features(rows)
        self._known = self._features(rows)
        targets = torch.tensor(values).double()
        self._kernel = _tuned_kernel(self._known[:MOST_TUNING_ROWS], targets[:MOST_TUNING_ROWS])
        self._precision = _inverse(self._kernel.with_noise(self._known))
        self._weights = self._precision @ targets

    def predict(self, rows: Rows) -> Rows:
        parts = self._features(rows).split(_ROWS_AT_ONCE)
        return torch.cat([self._kernel(part, self._known) @ self._weights for part in parts]).numpy()

    def held_out_errors(self, fold: NDArray[np.integer]) -> Rows:
        """By how much these known rows' values lie above what all other rows predict, with the kernel as it is."""
        return torch.linalg.solve(self._precision[fold][:, fold], self._weights[fold]).numpy()


class _Features:
    """Each column and its rank among the known rows, both standardised."""

    def __init__(self, known: Rows) -> None:
        self._levels = [np.unique(column, return_counts=True) for column in known.T]
        features = self._with_ranks(known)
        self._mean = features.mean(axis=0)
        self._spread = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)

    def __call__(self, rows: Rows) -> Tensor:
        return torch.tensor((self._with_ranks(rows) - self._mean) / self._spread)

    def _with_ranks(self, rows: Rows) -> Rows:
        ranks = [
            np.interp(column, levels, counts.cumsum() - counts / 2)
            for column, (levels, counts) in zip(rows.T, self._levels, strict=True)
        ]
        return np.column_stack([rows, *ranks])


class _Kernel(nn.Module):
    """Every parameter is a logarithm."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.relevances = nn.Parameter(torch.zeros(1 + len(_FIRST_REACHES), features))
        self.variances = nn.Parameter(torch.tensor(_FIRST_VARIANCES).log())
        self.noise = nn.Parameter(torch.tensor(_FIRST_NOISE).log())

    def forward(self, some: Tensor, others: Tensor) -> Tensor:
        count = some.shape[1]
        linear, *curved = self.relevances.exp()
        covariance = (some * linear * (_FIRST_LINEAR_VARIANCE / count)) @ others.T
        for relevance, reach, variance in zip(curved, _FIRST_REACHES, self.variances.exp(), strict=True):
            scale = relevance * (math.sqrt(3 / count) / reach)
            distance = torch.cdist(some * scale, others * scale)
            covariance = covariance + variance * (1 + distance) * (-distance).exp()
        return covariance

    def with_noise(self, known: Tensor) -> Tensor:
        return self(known, known) + (self.noise.exp() + _LEAST_NOISE) * torch.eye(len(known))


def _tuned_kernel(known: Tensor, targets: Tensor) -> _Kernel:
    """Adam is written out, since torch's optimisers import its compiler, which takes 160 MB and over a second."""
    kernel = _Kernel(known.shape[1]).double()
    logarithms = parameters_to_vector(kernel.parameters()).detach()
    mean, square = torch.zeros(2, len(logarithms))
    for step in range(1, _STEPS + 1):
        gradient = _gradient(kernel, known, targets)
        mean = _MEAN_DECAY * mean + (1 - _MEAN_DECAY) * gradient
        square = _SQUARE_DECAY * square + (1 - _SQUARE_DECAY) * gradient.square()
        size = (square / (1 - _SQUARE_DECAY**step)).sqrt() + _EPSILON
        logarithms = logarithms - _LEARNING_RATE * mean / (1 - _MEAN_DECAY**step) / size
        vector_to_parameters(logarithms, kernel.parameters())
    return kernel.requires_grad_(False)


def _gradient(kernel: _Kernel, known: Tensor, targets: Tensor) -> Tensor:
    """The gradient of the negative log posterior by the kernel's parameters."""
    covariance = kernel.with_noise(known)
    precision = _inverse(covariance.detach())
    weights = precision @ targets
    # This has the gradient of the likelihood's term, and needs no backward pass through the inverse.
    misfit = (covariance * (precision - weights.outer(weights))).sum()
    loss = (misfit + _PRIOR_PRECISION * kernel.relevances.square().sum()) / 2
    return parameters_to_vector(torch.autograd.grad(loss, list(kernel.parameters())))


def _inverse(covariance: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(covariance))
