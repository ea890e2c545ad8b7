"""The cheap fitness: a Gaussian process that predicts a short training's loss from how a net spends its work."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel

from ..core.costs import costs, layer_mults
from ..core.graph import Graph
from ..core.layers import Conv, Dense, MaxPool
from .spaces.kernels import is_signal

Features = NDArray[np.float64]
"""A net as a vector, in which nets that train alike lie close together."""
Quality = Callable[[Sequence[Features]], NDArray[np.float64]]
"""Rates nets before any trial. Higher is better."""
Predictor = Callable[[Sequence[Features]], tuple[NDArray[np.float64], NDArray[np.float64]]]
"""Gives a mean and a standard deviation for each net."""

_LOSS_RANGE = (1e-6, 1e3)  # it keeps the log of a perfect or a failed trial finite
_WORST_SHARE = 0.1
_WORST_MARGIN = 0.1  # in the log of the loss
_USUAL_SLOPE = -0.2  # of the log of the loss against the prior's quality
_USUAL_SLOPE_WEIGHT = 0.5  # it counts as much as trials whose centred qualities have this sum of squares

_LEVELS = 4
# One length scale serves all features, so these weights say how much each counts.
_COST_WEIGHT = 2
_KERNEL_WEIGHT = 0.7
_DEPTH_WEIGHT = 0.5


class Surrogate:
    """The log of the loss is a straight line in the prior's quality, plus a Gaussian process for what that misses.

    The line's slope is fitted too, so the trials decide how much the prior counts.
    """

    def __init__(self, nets: Sequence[Features], losses: Sequence[float], quality: Quality | None = None) -> None:
        self._quality = quality or (lambda nets: np.zeros(len(nets)))
        self._slope = _USUAL_SLOPE
        self._predict_residual = None
        if not nets:
            return
        log_losses = np.log(np.clip(losses, *_LOSS_RANGE))
        # A few very bad nets must not bend the fit among the good ones.
        log_losses = log_losses.clip(max=np.quantile(log_losses, 1 - _WORST_SHARE, method="lower") + _WORST_MARGIN)
        qualities = self._quality(nets)
        centred = qualities - qualities.mean()
        covariance = centred @ log_losses + _USUAL_SLOPE * _USUAL_SLOPE_WEIGHT
        self._slope = min(0, covariance / (centred @ centred + _USUAL_SLOPE_WEIGHT))
        self._predict_residual = gaussian_process(nets, log_losses - self._slope * qualities)

    def loss(self, nets: Sequence[Features], caution: float = 0) -> NDArray[np.float64]:
        """The predicted loss, `caution` standard deviations on the bad side."""
        mean, deviation = self._predict_residual(nets) if self._predict_residual else (0, 0)
        return np.exp(self._slope * self._quality(nets) + mean + caution * deviation)


def gaussian_process(nets: Sequence[Features], values: ArrayLike, tuned: bool = True) -> Predictor:
    """With `tuned`, the kernel is fitted within its bounds, which takes seconds for hundreds of nets."""
    smooth = ConstantKernel(0.5, constant_value_bounds=(0.02, 20)) * Matern(4, length_scale_bounds=(2, 20), nu=2.5)
    linear = ConstantKernel(0.02, constant_value_bounds=(1e-3, 0.2)) * DotProduct(1, sigma_0_bounds="fixed")
    noise = WhiteKernel(0.1, noise_level_bounds=(0.003, 1))
    optimiser = "fmin_l_bfgs_b" if tuned else None
    process = GaussianProcessRegressor(smooth + linear + noise, normalize_y=True, optimizer=optimiser)
    centre = np.mean(nets, 0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process.fit(nets - centre, values)
    return lambda nets: process.predict(nets - centre, return_std=True)


def log_mults(nets: Sequence[Features]) -> NDArray[np.float64]:
    """The cost is the first feature."""
    return np.array(nets)[:, 0] / _COST_WEIGHT


def features(graph: Graph) -> Features:
    """A net of any depth has equally many."""
    cost = costs(graph)
    dense = [layer for layer in graph.layers if isinstance(layer, Dense)]
    flattened = graph.source_shape(dense[0])
    narrowest = min((graph.shapes[layer.name].channels for layer in graph.layers[:-1]), default=1)
    sizes = [
        cost.mults**_COST_WEIGHT,
        cost.conv_mults + 1,
        cost.dense_mults,
        flattened.size,
        flattened.pixels**0.5,
        dense[0].units,
        narrowest,
    ]
    depths = [len(dense), _DEPTH_WEIGHT * sum(isinstance(layer, Conv) for layer in graph.layers)]
    by_level, receptive_field = _convolution_features(graph, cost.mults)
    return np.concatenate([np.log(np.array(sizes, float)), np.log(receptive_field), depths, by_level.ravel()])


def _convolution_features(graph: Graph, mults: int) -> tuple[Features, NDArray[np.float64]]:
    """Gives a column of features for each level, and the height and width of the last map's receptive field.

    Each level has a quarter of the pixels of the one before. A picture is halved once for that, and a signal twice.
    """
    by_level = np.zeros((8, _LEVELS))
    channels, layer_count, work, taps, tall, wide, depthwise, strided = by_level
    halvings_per_level = 2 if is_signal(graph.input_shape) else 1
    receptive_field = np.ones(2)
    total_stride = np.ones(2)
    for layer in graph.layers:
        if not isinstance(layer, Conv | MaxPool):
            continue
        level = min(int(np.log2(total_stride.max())) // halvings_per_level, _LEVELS - 1)
        window = graph.window(layer)
        sides = np.array(layer.kernels if isinstance(layer, Conv) else [window.size])
        receptive_field += (sides.mean(0) - 1) * total_stride
        total_stride *= window.stride
        if not isinstance(layer, Conv):
            continue
        layer_count[level] += 1
        work[level] += _COST_WEIGHT * layer_mults(graph, layer) / mults
        strided[level] += layer.stride != (1, 1)
        if layer.depthwise:
            depthwise[level] += _KERNEL_WEIGHT
        else:
            channels[level] = np.log(len(sides))
            taps[level] = _KERNEL_WEIGHT * np.log(sides.prod(1).mean())
            tall[level], wide[level] = _KERNEL_WEIGHT * (sides > 1).mean(0)
    # A level without layers of its own passes the earlier channels on.
    for level in range(1, _LEVELS):
        channels[level] = channels[level] or channels[level - 1]
    return by_level, receptive_field
