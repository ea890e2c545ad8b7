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

Features = NDArray[np.float64]
Worth = Callable[[Sequence[Features]], NDArray[np.float64]]
Regression = Callable[[Sequence[Features]], tuple[NDArray[np.float64], NDArray[np.float64]]]
"""Gives means and standard deviations."""

_LEVELS = 4
_WORST_SHARE = 0.1
_USUAL_SLOPE = -0.2  # of the log of the loss, against a net's worth
_TRUST = 0.5  # in that slope, as a sum of the squares of trials' worths


class Surrogate:
    def __init__(self, nets: Sequence[Features], losses: Sequence[float], worth: Worth | None = None) -> None:
        """`worth` is what is known beforehand. The trials say how much it counts; the process learns the rest."""
        self._worth = worth or (lambda nets: np.zeros(len(nets)))
        self._slope, self._rest = _USUAL_SLOPE, None
        if nets:
            # A few very bad nets must not bend the fit among the good ones.
            known = np.log(np.clip(losses, 1e-6, 1e3))
            known = known.clip(max=np.quantile(known, 1 - _WORST_SHARE, method="lower") + 0.1)
            centred = (worths := self._worth(nets)) - worths.mean()
            self._slope = min(0, (centred @ known + _USUAL_SLOPE * _TRUST) / (centred @ centred + _TRUST))
            self._rest = regression(nets, known - self._slope * worths)

    def loss(self, nets: Sequence[Features], caution: float = 0) -> NDArray[np.float64]:
        """The predicted loss, `caution` standard deviations on the bad side."""
        mean, spread = self._rest(nets) if self._rest else (0, 0)
        return np.exp(self._slope * self._worth(nets) + mean + caution * spread)


def regression(nets: Sequence[Features], values: ArrayLike, tuned: bool = True) -> Regression:
    """Tuning the kernel takes seconds for hundreds of nets."""
    kernel = (
        ConstantKernel(0.5, (0.02, 20)) * Matern(4, (2, 20), nu=2.5)
        + ConstantKernel(0.02, (1e-3, 0.2)) * DotProduct(1, "fixed")
        + WhiteKernel(0.1, (0.003, 1))
    )
    centre = np.mean(nets, 0)
    process = GaussianProcessRegressor(kernel, normalize_y=True, optimizer="fmin_l_bfgs_b" if tuned else None)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process.fit(nets - centre, values)
    return lambda nets: process.predict(nets - centre, return_std=True)


def log_mults(nets: Sequence[Features]) -> NDArray[np.float64]:
    return np.array(nets)[:, 0] / 2


def features(graph: Graph) -> Features:
    """Equally many for any depth: convolutions count by level, which is how often the map has been halved."""
    cost, shapes = costs(graph), graph.shapes
    channels, layers, work, taps, tall, wide, depthwise, strided = levels = np.zeros((8, _LEVELS))
    reach, step = np.ones(2), np.ones(2)
    for layer in graph.layers:
        if not isinstance(layer, Conv | MaxPool):
            continue
        level, window = min(int(np.log2(step.max())), _LEVELS - 1), graph.window(layer)
        sides = np.array(layer.kernels if isinstance(layer, Conv) else [window.size])
        reach, step = reach + (sides.mean(0) - 1) * step, step * window.stride
        if isinstance(layer, Conv):
            layers[level] += 1
            work[level] += 2 * layer_mults(graph, layer) / cost.mults
            depthwise[level] += 0.7 * layer.depthwise
            strided[level] += layer.stride != (1, 1)
            if not layer.depthwise:
                channels[level], taps[level] = np.log(len(sides)), 0.7 * np.log(sides.prod(1).mean())
                tall[level], wide[level] = 0.7 * (sides > 1).mean(0)
    # A level without layers of its own passes the earlier channels on.
    for level in range(1, _LEVELS):
        channels[level] = channels[level] or channels[level - 1]
    dense = [layer for layer in graph.layers if isinstance(layer, Dense)]
    flat = shapes[dense[0].inputs[0]]
    narrowest = min(shapes[layer.name].channels for layer in graph.layers[:-1]) if graph.layers[:-1] else 1
    sizes = [
        cost.mults**2,
        cost.conv_mults + 1,
        cost.dense_mults,
        flat.size,
        flat.pixels**0.5,
        dense[0].units,
        narrowest,
    ]
    return np.concatenate(
        [np.log(np.array(sizes, float)), np.log(reach), [len(dense), layers.sum() / 2], levels.ravel()]
    )
