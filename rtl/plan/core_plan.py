"""A whole network as sized stages: what the planner decides and the core is built from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from ...core.costs import costs
from ...core.graph import INPUT, Graph
from ...core.layers import Add, AveragePool, Conv, Dense, Layer, Lookup, MaxPool, Shape
from ...core.network import Network
from ...targets.boards import Board
from ...targets.resources import Resources
from .estimates import stage_resources
from .folding import Fold
from .memories import Memories
from .roms import weight_rom
from .spram import LOAD_SPRAMS
from .stages import ArrayStage, Branch, FusedPool, PoolStage, Stage, TableStage, WidthConversion

_MOST_INPUT_LANES = 4  # This is the deepest pixel of a picture.
_SPARE_FIFO_WORDS = 8  # These cover the registers of the width converters and forks on the way.
_SPARE_RESET_CYCLES = 8  # These cover the pipelines that no fold's latency includes, such as a table's.
_RESET_PATH_CYCLES = 3  # The reset passes this many registers, beside one for each layer.
_SPARE_WAIT_CYCLES = 50


def input_lanes(shape: Shape) -> int:
    """An input beat is a whole pixel, or one value where a pixel is deeper than a picture's."""
    return shape.channels if shape.channels <= _MOST_INPUT_LANES else 1


def input_value_bytes(network: Network) -> int:
    """The bytes that one input value takes at a core's port and on a link: 1, or 2 with the low one first."""
    return math.ceil(network.ranges[INPUT].bits / 8)


@dataclass(frozen=True, eq=False)
class Plan:
    """Every layer is a pipeline stage, and all run at once. All that is here follows from the folds."""

    network: Network
    board: Board
    folds: Mapping[str, Fold]
    """A fold for each layer that runs on a MAC array."""
    clock_mhz: float

    # The streams

    @cached_property
    def lanes(self) -> dict[str, int]:
        """The values in a beat of the input, and of each layer's output."""
        lanes = {INPUT: input_lanes(self.network.graph.input_shape)}
        for layer in self.network.graph.layers:
            fold = self.folds.get(layer.name)
            lanes[layer.name] = fold.output_lanes if fold else lanes[layer.inputs[0]]
        return lanes

    def beats(self, name: str) -> int:
        """The beats for one image, in the input's stream or a layer's."""
        shape = self.network.graph.shapes[name]
        return shape.pixels * math.ceil(shape.channels / self.lanes[name])

    @cached_property
    def fused_pools(self) -> set[str]:
        return {fold.work.pool.name for fold in self.folds.values() if fold.work.pool}

    @property
    def streamed(self) -> list[str]:
        """The layers whose output is a stream in the core: all but those with their pool fused in."""
        hidden = {name for name, fold in self.folds.items() if fold.work.pool}
        return [layer.name for layer in self.network.graph.layers if layer.name not in hidden]

    # The stages

    @cached_property
    def stages(self) -> dict[str, Stage]:
        return {layer.name: self._stage(layer) for layer in self.network.graph.layers}

    @property
    def memories(self) -> Memories:
        """All folds of a plan share one policy."""
        return next(iter(self.folds.values())).memories

    def _stage(self, layer: Layer) -> Stage:
        network = self.network
        lanes_in = self.lanes[layer.inputs[0]]
        values = network.ranges[layer.name]
        match layer:
            case Lookup():
                return TableStage(network.tables[layer.name], network.operands(layer), values, lanes_in, self.memories)
            case MaxPool() if layer.name in self.fused_pools:
                return FusedPool()
            case MaxPool() if layer.tiles:
                return PoolStage(network.graph.source_shape(layer), layer.size, values, lanes_in, self.memories)
            case Conv() | Dense() | AveragePool() | MaxPool():
                return ArrayStage(self.folds[layer.name], lanes_in, cycles_per_image=self.cycles_per_image)
            case Add():
                return self._add_stage(layer)
            case _:
                assert_never(layer)

    def _add_stage(self, add: Add) -> ArrayStage:
        graph = self.network.graph
        fold = self.folds[add.name]
        cycles_per_pixel = self.cycles_per_image * add.arity / fold.work.arrivals
        branches = []
        for name, depth in zip(add.inputs, fifo_depths(graph, add, self.folds, self.cycles_per_image), strict=True):
            conversion = WidthConversion(graph.shapes[name].channels, self.lanes[name], fold.word_lanes)
            branches.append(Branch(self.network.ranges[name], conversion.within(cycles_per_pixel), depth))
        return ArrayStage(fold, fold.word_lanes, tuple(branches))

    # The resources

    @cached_property
    def layer_resources(self) -> dict[str, Resources]:
        return {name: stage_resources(stage) for name, stage in self.stages.items()}

    @cached_property
    def resources(self) -> Resources:
        return sum(self.layer_resources.values(), Resources())

    @property
    def multipliers(self) -> int:
        """The multipliers of the convolutions and dense layers."""
        return sum(fold.multipliers for fold in self.folds.values() if fold.work.mults)

    @property
    def efficiency(self) -> float:
        """The share of multiplier cycles that make a product which the network needs."""
        return costs(self.network.graph).mults / (self.multipliers * self.cycles_per_image)

    # The weights in SPRAM

    @property
    def load_words(self) -> int:
        """The length of `load_image`."""
        return LOAD_SPRAMS * max((rom.rows for fold in self.folds.values() if (rom := fold.spram_rom)), default=0)

    def load_image(self) -> NDArray[np.uint16]:
        """The words that must be written through the load port before the first image, if any."""
        image = np.zeros((self.load_words // LOAD_SPRAMS, LOAD_SPRAMS), "<u2")
        for fold in self.folds.values():
            if rom := fold.spram_rom:
                image[: rom.rows, rom.sprams] = rom.image(weight_rom(fold))
        return image.ravel()

    # The timing

    @cached_property
    def cycles_per_image(self) -> int:
        """The cycles between one image's scores and the next one's, when neither stream stalls."""
        return max(self.beats(INPUT), *(max(fold.cycles, fold.intake_cycles) for fold in self.folds.values()))

    @property
    def images_per_s(self) -> float:
        return self.clock_mhz * 1e6 / self.cycles_per_image

    @property
    def reset_hold(self) -> int:
        """The cycles that a reset is stretched to, in which every stage's pipelines run empty."""
        return max(max(fold.latency, fold.drain_latency) for fold in self.folds.values()) + _SPARE_RESET_CYCLES

    @property
    def reset_cycles(self) -> int:
        """The cycles that the ports wait after a reset, until it has passed the last stage."""
        return self.reset_hold + len(self.network.graph.layers) + _RESET_PATH_CYCLES

    @property
    def longest_wait(self) -> int:
        """No image takes longer than this to pass through an empty core. It is generous, and sets time limits."""
        stages = (
            2 * fold.cycles + fold.intake_cycles + 4 * fold.latency + _SPARE_WAIT_CYCLES for fold in self.folds.values()
        )
        return self.reset_cycles + self.beats(INPUT) + sum(stages)


def fifo_depths(graph: Graph, add: Add, folds: Mapping[str, Fold], cycles_per_image: int) -> list[int]:
    """For each input, the words that can arrive before the other input catches up. Fewer could deadlock."""

    def lag(layer: Layer) -> float:
        """How far a layer's output can trail its input, as a share of an image."""
        fold = folds.get(layer.name)
        if not fold:
            return 2 * graph.window(layer).size[0] / graph.source_shape(layer).height
        rows = fold.work.result.height
        input_needed = (fold.work.rows_read.last + 1) / fold.work.map.height
        output_given = np.arange(rows) / rows
        in_pipeline = (2 * fold.latency + fold.block_cycles) / cycles_per_image
        return float((input_needed - output_given).max()) + 1 / rows + in_pipeline

    pixels = graph.shapes[add.name].pixels
    words_per_pixel = folds[add.name].words_per_pixel
    others_lags = reversed(graph.lags(add, lag))
    return [math.ceil((other * pixels + 1) * words_per_pixel) + _SPARE_FIFO_WORDS for other in others_lags]
