"""The user's own net with kernels cut down or removed. A candidate starts from the weights that it keeps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from ...core.encoding import Codes
from ...core.errors import BadInput
from ...core.graph import Graph
from ...core.layers import Conv, Dense, Kernel, Layer, Weighted
from ...core.network import FloatNetwork, Integers
from ...train.modules import Start
from ..genome import Genome, Stage
from ..pruning.groups import Group, all_groups, centred, with_kernels
from .limits import Limits
from .space import Space, whole_units

_SAMPLES = 512


class InheritedSpace(Space):
    def __init__(self, network: FloatNetwork, images: Codes, limits: Limits) -> None:
        super().__init__(limits)
        graph = network.graph
        self.uncut, self.groups = Start.measured(network, images[:_SAMPLES]), all_groups(graph)
        self.ancestor = self.uncut
        self.group_of = {layer.name: group for group in self.groups for layer in group.members}
        self.convolutions = [layer for layer in graph.layers if isinstance(layer, Conv)]
        self.hidden = [layer for layer in graph.layers[:-1] if isinstance(layer, Dense)]
        if not self.convolutions and not self.hidden:
            raise BadInput("the model has no convolution and no hidden layer to evolve; search without --model")
        stages = tuple(Stage(layer.kernels) for layer in self.convolutions)
        self.original = Genome(stages, tuple(layer.units for layer in self.hidden))

    def graph(self, genome: Genome) -> Graph:
        graph, stages = self.uncut.network.graph, zip(self.convolutions, genome.stages, strict=True)
        changed: dict[str, Layer] = {layer.name: with_kernels(graph, layer, stage.kernels) for layer, stage in stages}
        changed |= {
            layer.name: replace(layer, units=units) for layer, units in zip(self.hidden, genome.units, strict=True)
        }
        return Graph(graph.input_shape, tuple(changed.get(layer.name, layer) for layer in graph.layers))

    def shapes_for(self, index: int) -> Sequence[Kernel]:
        """All that lie centred within the layer's window."""
        height, width = self.uncut.network.graph.window(self.convolutions[index]).size
        return [(rows, columns) for rows in range(height, 0, -2) for columns in range(width, 0, -2)]

    def normalised(self, genome: Genome) -> Genome:
        """Layers whose channels are tied, by an add or a depthwise layer, take the width of the first of them."""
        shapes, widths = self.uncut.network.graph.shapes, dict[str, int]()

        def width(layer: Weighted, wanted: int) -> int:
            group, most = self.group_of.get(layer.name), shapes[layer.name].channels
            return widths.setdefault(group.name, min(wanted, most)) if group else most

        stages = zip(self.convolutions, genome.stages, strict=True)
        return Genome(
            tuple(stage.resized(width(layer, len(stage.kernels))) for layer, stage in stages),
            tuple(
                width(layer, whole_units(units, layer.units))
                for layer, units in zip(self.hidden, genome.units, strict=True)
            ),
        )

    def sketch(self, rng: Generator) -> Genome:
        share = rng.random()
        stages = (
            replace(stage, kernels=self.mix(index, len(stage.kernels), rng)) if rng.random() < share else stage
            for index, stage in enumerate(self.original.stages)
        )
        return replace(self.original, stages=tuple(stages))

    @property
    def smallest(self) -> Genome:
        stages = tuple(Stage((self.shapes_for(index)[-1],)) for index in range(len(self.convolutions)))
        return self.normalised(Genome(stages, (0,) * len(self.hidden)))

    def start(self, genome: Genome) -> Start:
        graph, source = self.graph(genome), self.uncut.network
        by_group = {group.name: self._kept(group, graph) for group in self.groups}
        kept = {name: by_group[group.name] for name, group in self.group_of.items()}
        parameters, moments = {}, {}
        for layer in graph.summing():
            numbers = source.parameters[layer.name]
            outputs, inputs = (kept.get(name, slice(None)) for name in (layer.name, layer.inputs[0]))
            weights = numbers.weights[outputs][..., slice(None) if layer.depthwise else inputs]
            weights = centred(weights, graph.window(layer).size) * graph.taps(layer)[..., None]
            pad = None if numbers.pad is None else numbers.pad[inputs]
            parameters[layer.name] = replace(numbers, weights=weights, bias=numbers.bias[outputs], pad=pad)
            moments[layer.name] = self.uncut.moments[layer.name][:, outputs]
        return Start(FloatNetwork(graph, parameters), moments)

    def _kept(self, group: Group, graph: Graph) -> Integers:
        """For each of the candidate's channels one of the original's, such that the most of what matters is kept."""
        source = self.uncut.network
        spread = self.uncut.moments[group.name][1]
        read = sum(np.square(source.parameters[layer.name].weights).sum((0, 1, 2)) for layer in group.readers)
        retained = np.full((graph.shapes[group.name].channels, group.units), 1e-6)
        for layer in graph.weighted():
            if self.group_of.get(layer.name) is group:
                energy = np.square(source.parameters[layer.name].weights).sum(3)
                inside = centred(energy, graph.window(layer).size).reshape(group.units, -1)
                retained += graph.taps(layer).reshape(len(retained), -1) @ inside.T / (energy.sum((1, 2)) + 1e-20)
        return linear_sum_assignment(retained * read * spread**2, maximize=True)[1]
