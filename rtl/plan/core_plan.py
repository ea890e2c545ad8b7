"""A whole network as sized stages: what the planner decides and the core is built from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...core.costs import costs
from ...core.graph import INPUT
from ...core.layers import Add, Layer, Lookup, MaxPool, Shape
from ...core.network import Network
from ...targets.boards import Board
from ...targets.resources import Resources
from ..blocks.branches import Branch, fifo_depths
from ..blocks.loaded import SPRAMS
from ..blocks.lookup import Table
from ..blocks.pooling import Pooling
from ..blocks.storage import Memories
from ..blocks.streams import Regrouping
from .estimates import branch_resources, pool_resources, stage_resources, table_resources
from .folding import Fold
from .weight_words import weight_rom


def input_lanes(shape: Shape) -> int:
    """An input beat is a whole pixel, or one value where a pixel is deeper than an image's."""
    return shape.channels if shape.channels <= 4 else 1


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    board: Board
    folds: Mapping[str, Fold]
    clock_mhz: float

    @cached_property
    def lanes(self) -> dict[str, int]:
        """The values in a beat of the input and of each layer's output."""
        lanes = {INPUT: input_lanes(self.network.graph.input_shape)}
        for layer in self.network.graph.layers:
            lanes[layer.name] = self.folds[layer.name].lanes if layer.name in self.folds else lanes[layer.inputs[0]]
        return lanes

    def beats(self, name: str) -> int:
        """For one image, in the input's stream or a layer's."""
        shape = self.network.graph.shapes[name]
        return shape.pixels * math.ceil(shape.channels / self.lanes[name])

    @cached_property
    def fused_pools(self) -> set[str]:
        return {fold.work.pool.name for fold in self.folds.values() if fold.work.pool}

    @property
    def streamed(self) -> list[str]:
        """The layers whose output is a stream in the core: all but those with their pool fused in."""
        return [
            layer.name
            for layer in self.network.graph.layers
            if not ((fold := self.folds.get(layer.name)) and fold.work.pool)
        ]

    def lanes_in(self, layer: Layer) -> int:
        return self.folds[layer.name].word_lanes if isinstance(layer, Add) else self.lanes[layer.inputs[0]]

    @property
    def memories(self) -> Memories:
        return next(iter(self.folds.values())).memories

    def pooling(self, layer: MaxPool) -> Pooling:
        source, values = self.network.graph.source_shape(layer), self.network.ranges[layer.name]
        return Pooling(layer.name, source, layer.size, values, self.lanes[layer.name], self.memories)

    def table(self, layer: Lookup) -> Table:
        ranges = self.network.operands(layer), self.network.ranges[layer.name]
        return Table(self.network.tables[layer.name], *ranges, self.lanes[layer.name], self.memories)

    def branches(self, layer: Add) -> list[Branch]:
        graph, branches = self.network.graph, []
        depths = fifo_depths(graph, layer, self.folds, self.cycles_per_image)
        for name, depth in zip(layer.inputs, depths, strict=True):
            regrouping = Regrouping(graph.shapes[name].channels, self.lanes[name], self.lanes_in(layer))
            branches.append(Branch(self.network.ranges[name], regrouping, depth))
        return branches

    @cached_property
    def layer_resources(self) -> dict[str, Resources]:
        return {layer.name: self._resources(layer) for layer in self.network.graph.layers}

    def _resources(self, layer: Layer) -> Resources:
        if isinstance(layer, Lookup):
            return table_resources(self.table(layer))
        if isinstance(layer, MaxPool) and layer.tiles:
            return Resources() if layer.name in self.fused_pools else pool_resources(self.pooling(layer))
        branches = self.branches(layer) if isinstance(layer, Add) else []
        stage = stage_resources(self.folds[layer.name], self.lanes_in(layer))
        return sum((branch_resources(branch, self.memories) for branch in branches), stage)

    @cached_property
    def resources(self) -> Resources:
        return sum(self.layer_resources.values(), Resources())

    @property
    def load_words(self) -> int:
        """The length of `load_image`."""
        return SPRAMS * max((rom.rows for fold in self.folds.values() if (rom := fold.loaded_rom)), default=0)

    def load_image(self) -> NDArray[np.uint16]:
        """What must be written through the load port before the first image; empty if nothing."""
        parts = {
            fold.first_spram: rom.image(weight_rom(fold)) for fold in self.folds.values() if (rom := fold.loaded_rom)
        }
        image = np.zeros((self.load_words // SPRAMS, SPRAMS), "<u2")
        for first, part in parts.items():
            image[: len(part), first:][:, : part.shape[1]] = part
        return image.ravel()

    @cached_property
    def cycles_per_image(self) -> int:
        """Between one image's scores and the next one's, when neither stream stalls."""
        return max(self.beats(INPUT), *(max(fold.cycles, fold.intake_cycles) for fold in self.folds.values()))

    @property
    def images_per_s(self) -> float:
        return self.clock_mhz * 1e6 / self.cycles_per_image

    @property
    def multipliers(self) -> int:
        """Of the convolutions and dense layers."""
        return sum(fold.multipliers for fold in self.folds.values() if fold.work.mults)

    @property
    def reset_hold(self) -> int:
        """The cycles that a reset is stretched to, in which every stage's pipelines run empty."""
        return max(max(fold.latency, fold.drain_latency) for fold in self.folds.values()) + 8

    @property
    def reset_cycles(self) -> int:
        """How long the ports wait after a reset."""
        return self.reset_hold + len(self.network.graph.layers) + 3

    @property
    def efficiency(self) -> float:
        """The share of multiplier cycles that make a product which the network needs."""
        return costs(self.network.graph).mults / (self.multipliers * self.cycles_per_image)

    @property
    def longest_wait(self) -> int:
        """No image takes longer than this to pass through an empty core."""
        return (
            self.reset_cycles
            + self.beats(INPUT)
            + sum(2 * fold.cycles + fold.intake_cycles + 4 * fold.latency + 50 for fold in self.folds.values())
        )
