"""The golden model: the NumPy run of an integer network that every export must equal."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from .graph import INPUT, Conv, MaxPool, Weighted
from .network import Images, Integers, Network, require_images
from .programs import cores

_VALUES_PER_BATCH = 1 << 18  # keeps a layer's arrays in cache, and memory independent of the image count

Trace = dict[str, Integers]
"""The input and each layer's output by name, as images, rows, columns, channels."""


def scores(network: Network, images: Images) -> NDArray[np.int32]:
    """One row of class scores for each image."""
    return _run(network, images, [network.graph.output])[network.graph.output][:, 0, 0].astype(np.int32)


def trace(network: Network, images: Images) -> Trace:
    return _run(network, images, network.graph.shapes)


def accuracy(class_scores: NDArray[Any], labels: Integers) -> float:
    """The class is the first maximum."""
    return float((class_scores.argmax(axis=1) == labels).mean())


def _run(network: Network, images: Images, wanted: Collection[str]) -> Trace:
    graph = network.graph
    require_images(graph, images)
    arithmetic = {layer.name: _Arithmetic(network, layer) for layer in graph.weighted()}
    step = max(1, _VALUES_PER_BATCH // max(shape.size for shape in graph.shapes.values()))

    def run_batch(start: int) -> Trace:
        values: dict[str, NDArray[Any]] = {INPUT: images[start : start + step]}
        sums: dict[str, NDArray[Any]] = {}

        def value(name: str) -> NDArray[Any]:
            if name not in values:
                values[name] = arithmetic[name].requantise(sums[name])
            return values[name]

        for layer in graph.layers:
            (source,) = layer.inputs
            if not isinstance(layer, MaxPool):
                sums[layer.name] = arithmetic[layer.name].multiply(value(source))
            elif source in sums:
                # Requantising keeps the order of values, so only each window's largest sum needs it.
                values[layer.name] = arithmetic[source].requantise(_max_pool(sums[source], layer))
            else:
                values[layer.name] = _max_pool(values[source], layer)
        return {name: value(name).astype(np.int64) for name in wanted}

    # BLAS threads gain little on matrices this thin; a batch for each core gains more.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        batches = list(pool.map(run_batch, range(0, len(images), step)))
    return {name: np.concatenate([batch[name] for batch in batches]) for name in wanted}


class _Arithmetic:
    """One layer's sums, through BLAS in the narrowest float that holds every partial sum exactly."""

    def __init__(self, network: Network, layer: Weighted) -> None:
        self.layer, self.numbers = layer, network.parameters[layer.name]
        self.shape, self.output = network.graph.shapes[layer.name], network.ranges[layer.name]
        rows, source = self.numbers.weights.reshape(self.shape.channels, -1), network.ranges[layer.inputs[0]]
        largest_sum = int(abs(rows.astype(np.int16)).sum(axis=1).max()) * max(-source.low, source.high)
        self.dtype = np.float32 if largest_sum <= 1 << 24 else np.float64
        self.matrix = rows.T.astype(self.dtype)
        if self.numbers.mac.stages:
            self.residue_matrix = self.numbers.mac.residue(rows.T).astype(self.dtype)
            self.residues = self.numbers.mac.residue_table().astype(self.dtype)

    def multiply(self, source: NDArray[np.integer]) -> NDArray[np.floating]:
        sums = self._windows(source.astype(self.dtype)) @ self.matrix
        if self.numbers.mac.stages:
            sums -= self._windows(self.residues[source]) @ self.residue_matrix
        return sums.reshape(-1, *self.shape)

    def requantise(self, sums: NDArray[np.floating]) -> Integers:
        return self.numbers.requantise(sums.astype(np.int64) + self.numbers.bias, self.output)

    def _windows(self, source: NDArray[np.floating]) -> NDArray[np.floating]:
        """A row of operands for each output pixel."""
        if not isinstance(self.layer, Conv):
            return source.reshape(-1, len(self.matrix))
        height, width = self.numbers.weights.shape[1:3]
        padded = np.pad(source, [(0, 0), (height // 2,) * 2, (width // 2,) * 2, (0, 0)])
        windows = sliding_window_view(padded, (height, width), axis=(1, 2))
        # Copying is quickest along the longest run of neighbours: an image row if channels are few.
        if width * source.shape[3] < source.shape[2]:
            return windows.transpose(4, 5, 3, 0, 1, 2).reshape(len(self.matrix), -1).T
        return windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, len(self.matrix))


def _max_pool(source: NDArray[Any], layer: MaxPool) -> NDArray[Any]:
    down, across = layer.size
    source = source[:, : source.shape[1] // down * down, : source.shape[2] // across * across]
    tall = reduce(np.maximum, (source[:, row::down] for row in range(down)))
    return reduce(np.maximum, (tall[:, :, column::across] for column in range(across)))
