"""What a network costs. Only taps that exist are counted, and no add, average or rescale."""

import math
from dataclasses import dataclass

from .graph import Graph
from .layers import Conv, Weighted
from .network import Network


@dataclass(frozen=True)
class Costs:
    conv_mults: int
    dense_mults: int

    @property
    def mults(self) -> int:
        return self.conv_mults + self.dense_mults


def weight_count(graph: Graph, layer: Weighted) -> int:
    outputs, height, width, depth = graph.weight_shape(layer)
    return depth * (sum(map(math.prod, layer.kernels)) if isinstance(layer, Conv) else outputs * height * width)


def layer_mults(graph: Graph, layer: Weighted) -> int:
    """Multiplications for one image."""
    return weight_count(graph, layer) * graph.shapes[layer.name].pixels


def costs(graph: Graph) -> Costs:
    conv = sum(layer_mults(graph, layer) for layer in graph.weighted() if isinstance(layer, Conv))
    dense = sum(layer_mults(graph, layer) for layer in graph.weighted() if not isinstance(layer, Conv))
    return Costs(conv, dense)


def weight_bits(network: Network) -> int:
    graph = network.graph
    return sum(weight_count(graph, layer) * network.parameters[layer.name].weight_bits for layer in graph.weighted())
