"""The user's own net with kernels cut down or removed. A candidate starts from the weights that it keeps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment

from ...core.encoding import Scaled
from ...core.errors import BadInput
from ...core.graph import Graph
from ...core.layers import Conv, Dense, Kernel, Layer, Weighted
from ...core.network import FloatNetwork, Integers
from ...train.modules import Start
from ..genome import ConvBlock, Genome
from ..pruning.groups import Group, all_groups, centred, with_kernels
from .limits import Limits
from .space import Space, whole_units

_MEASURED_SAMPLES = 512
_LEAST_RETAINED = 1e-6  # so that a channel's importance still decides where no shape fits better than another
_LEAST_ENERGY = 1e-20  # a kernel of zeros must not divide by zero
_ALL = slice(None)


class InheritedSpace(Space):
    """A group is a set of layers whose channels are tied, by an add or a depthwise layer, and so are cut together."""

    def __init__(self, network: FloatNetwork, inputs: Scaled, limits: Limits) -> None:
        graph = network.graph
        super().__init__(graph.input_shape, limits)
        self.ancestor: Start = Start.measured(network, inputs[:_MEASURED_SAMPLES])  # pyright: ignore[reportIncompatibleVariableOverride]
        self._groups = all_groups(graph)
        self._group_of = {layer.name: group for group in self._groups for layer in group.members}
        self._convolutions = [layer for layer in graph.layers if isinstance(layer, Conv)]
        self._hidden = [layer for layer in graph.layers[:-1] if isinstance(layer, Dense)]
        if not self._convolutions and not self._hidden:
            raise BadInput("the model has no convolution and no hidden layer to evolve; search without --model")
        blocks = tuple(ConvBlock(layer.kernels) for layer in self._convolutions)
        self.ancestor_genome = Genome(blocks, tuple(layer.units for layer in self._hidden))

    def graph(self, genome: Genome) -> Graph:
        whole = self.ancestor.network.graph
        changed: dict[str, Layer] = {}
        for layer, block in zip(self._convolutions, genome.blocks, strict=True):
            changed[layer.name] = with_kernels(whole, layer, block.kernels)
        for layer, units in zip(self._hidden, genome.units, strict=True):
            changed[layer.name] = replace(layer, units=units)
        return Graph(whole.input_shape, tuple(changed.get(layer.name, layer) for layer in whole.layers))

    def shapes_for(self, index: int) -> Sequence[Kernel]:
        """A kernel may have any shape that lies centred within its layer's window. The smallest comes last."""
        height, width = map(max, zip(*self._convolutions[index].kernels, strict=True))
        return [(rows, columns) for rows in range(height, 0, -2) for columns in range(width, 0, -2)]

    def normalised(self, genome: Genome) -> Genome:
        """No layer is wider than the ancestor's, and all layers of a group take the width of its first."""
        group_widths: dict[str, int] = {}

        def width(layer: Weighted, wanted: int) -> int:
            most = self.ancestor.network.graph.shapes[layer.name].channels
            group = self._group_of.get(layer.name)
            return group_widths.setdefault(group.name, min(wanted, most)) if group else most

        convolutions = zip(self._convolutions, genome.blocks, strict=True)
        hidden = zip(self._hidden, genome.units, strict=True)
        return replace(
            genome,
            blocks=tuple(block.resized(width(layer, block.width)) for layer, block in convolutions),
            units=tuple(width(layer, whole_units(units, layer.units)) for layer, units in hidden),
        )

    def sketch(self, rng: Generator) -> Genome:
        """The ancestor, with new shapes in a random share of its blocks."""
        share = rng.random()
        genome = self.ancestor_genome
        for index, block in enumerate(genome.blocks):
            if rng.random() < share:
                genome = genome.with_block(index, replace(block, kernels=self.random_kernels(index, block.width, rng)))
        return genome

    @property
    def smallest(self) -> Genome:
        blocks = tuple(ConvBlock((self.shapes_for(index)[-1],)) for index in range(len(self._convolutions)))
        return self.normalised(Genome(blocks, (0,) * len(self._hidden)))

    def start(self, genome: Genome) -> Start:
        graph = self.graph(genome)
        kept_of_group = {group.name: self._kept_channels(group, graph) for group in self._groups}
        kept = {name: kept_of_group[group.name] for name, group in self._group_of.items()}
        parameters = {}
        moments = {}
        for layer in graph.summing():
            numbers = self.ancestor.network.parameters[layer.name]
            outputs = kept.get(layer.name, _ALL)
            inputs = kept.get(layer.inputs[0], _ALL)
            weights = numbers.weights[outputs][..., _ALL if layer.depthwise else inputs]
            weights = centred(weights, graph.window(layer).size) * graph.taps(layer)[..., None]
            pad = None if numbers.pad is None else numbers.pad[inputs]
            parameters[layer.name] = replace(numbers, weights=weights, bias=numbers.bias[outputs], pad=pad)
            moments[layer.name] = self.ancestor.moments[layer.name][:, outputs]
        return Start(FloatNetwork(graph, parameters), moments)

    def _kept_channels(self, group: Group, graph: Graph) -> Integers:
        """Assigns one of the ancestor's channels to each of the candidate's, so that the most importance is kept.

        A channel's importance is its variance times the energy of the weights that read it. A smaller kernel retains
        only the share of that which lies within its taps.
        """
        parameters = self.ancestor.network.parameters
        _, deviation = self.ancestor.moments[group.name]
        reading_energy = sum(np.square(parameters[layer.name].weights).sum((0, 1, 2)) for layer in group.readers)
        retained = np.full((graph.shapes[group.name].channels, group.units), _LEAST_RETAINED)
        for layer in graph.weighted():
            if self._group_of.get(layer.name) is group:
                energy = np.square(parameters[layer.name].weights).sum(3)
                in_window = centred(energy, graph.window(layer).size).reshape(group.units, -1)
                taps = graph.taps(layer).reshape(len(retained), -1)
                retained += taps @ in_window.T / (energy.sum((1, 2)) + _LEAST_ENERGY)
        _, kept = linear_sum_assignment(retained * reading_energy * deviation**2, maximize=True)
        return kept
