"""A whole network as sized stages: what the planner decides and the core is built from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..core.boards import Board, Resources
from ..core.costs import costs
from ..core.graph import INPUT, MaxPool, Shape
from ..core.network import Network
from .estimates import pool_resources, stage_resources
from .folding import Fold
from .loaded import SPRAMS
from .pooling import Pooling
from .stage import weight_rom


def input_lanes(shape: Shape) -> int:
    """An input beat is a whole pixel, or one value where a pixel is deeper than an image's."""
    return shape.channels if shape.channels <= 4 else 1


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    board: Board
    folds: Mapping[str, Fold]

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

    def pooling(self, layer: MaxPool) -> Pooling:
        graph, memories = self.network.graph, next(iter(self.folds.values())).memories
        values = self.network.ranges[layer.name]
        return Pooling(layer.name, graph.source_shape(layer), layer.size, values, self.lanes[layer.name], memories)

    @cached_property
    def layer_resources(self) -> dict[str, Resources]:
        return {
            layer.name: pool_resources(self.pooling(layer))
            if isinstance(layer, MaxPool)
            else stage_resources(self.folds[layer.name], self.lanes[layer.inputs[0]])
            for layer in self.network.graph.layers
        }

    @property
    def resources(self) -> Resources:
        return sum(self.layer_resources.values(), Resources())

    def load_image(self) -> NDArray[np.uint16]:
        """What must be written through the load port before the first image; empty if nothing."""
        parts = {
            fold.first_spram: rom.image(weight_rom(fold)) for fold in self.folds.values() if (rom := fold.loaded_rom)
        }
        image = np.zeros((max(map(len, parts.values()), default=0), SPRAMS), "<u2")
        for first, part in parts.items():
            image[: len(part), first:][:, : part.shape[1]] = part
        return image.ravel()

    @property
    def cycles_per_image(self) -> int:
        """Between one image's scores and the next one's, when neither stream stalls."""
        return max(self.beats(INPUT), *(max(fold.cycles, fold.intake_cycles) for fold in self.folds.values()))

    @property
    def images_per_s(self) -> float:
        return self.board.clock_mhz * 1e6 / self.cycles_per_image

    @property
    def multipliers(self) -> int:
        return sum(fold.multipliers for fold in self.folds.values())

    @property
    def efficiency(self) -> float:
        """The share of multiplier cycles that make a product which the network needs."""
        return costs(self.network.graph).mults / (self.multipliers * self.cycles_per_image)

    @property
    def longest_wait(self) -> int:
        """No image takes longer than this to pass through an empty core."""
        return self.beats(INPUT) + sum(
            2 * fold.cycles + fold.intake_cycles + 4 * fold.latency + 50 for fold in self.folds.values()
        )
