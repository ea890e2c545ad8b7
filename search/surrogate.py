"""The cheap fitness: a Gaussian process that predicts a short training's loss from a network's kernel counts."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from ..core.graph import Graph
from ..core.layers import Conv


class Surrogate:
    def __init__(self, graphs: Sequence[Graph], losses: Sequence[float]) -> None:
        kernel = ConstantKernel(4, (0.1, 100)) * RBF(4, (2, 30)) + WhiteKernel(0.1, (0.003, 1))
        self._process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit([_features(graph) for graph in graphs], np.log(losses))

    def loss(self, graphs: Sequence[Graph], caution: float) -> NDArray[np.float64]:
        """The predicted loss, `caution` standard deviations on the bad side."""
        mean, spread = self._process.predict([_features(graph) for graph in graphs], return_std=True)
        return np.exp(mean + caution * spread)


def _features(graph: Graph) -> list[float]:
    """A net trained from scratch does not depend on the order of its kernels."""
    features: list[float] = []
    for layer in graph.weighted():
        features.append(np.log(graph.shapes[layer.name].channels))
        if isinstance(layer, Conv):
            sides = np.array(layer.kernels)
            features.append(np.log(sides.prod(axis=1).mean()))
            features.extend([*(sides > 1).mean(axis=0), *(sides > 3).mean(axis=0) / 2])
    return features
