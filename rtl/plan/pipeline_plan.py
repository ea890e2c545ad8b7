"""A whole network as sized pipeline stages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, assert_never

import numpy as np
from numpy.typing import NDArray

from ...core.graph import INPUT, Graph
from ...core.layers import Add, AveragePool, Conv, Dense, Layer, Lookup, MaxPool
from ...targets.resources import Resources
from .core_plan import LayerWork, Plan, input_lanes
from .estimates import stage_resources
from .folding import Fold
from .memories import Memories
from .roms import weight_rom
from .spram import LOAD_SPRAMS
from .stages import ArrayStage, Branch, FusedPool, PoolStage, Stage, TableStage, WidthConversion

_SPARE_FIFO_WORDS = 8  # These cover the registers of the width converters and forks on the way.
_SPARE_RESET_CYCLES = 8  # These cover the pipelines that no fold's latency includes, such as a table's.
_RESET_PATH_CYCLES = 3  # The reset passes this many registers, beside one for each layer.
_SPARE_WAIT_CYCLES = 50


@dataclass(frozen=True, eq=False)
class PipelinePlan(Plan):
    """Every layer is a pipeline stage, and all run at once. All that is here follows from the folds."""

    folds: Mapping[str, Fold]
    """A fold for each layer that runs on a MAC array."""

    architecture: ClassVar[str] = "pipeline"
    takes_turns: ClassVar[bool] = False

    # The streams

    @cached_property
    def lanes(self) -> dict[str, int]:
        lanes = {INPUT: input_lanes(self.network.graph.input_shape)}
        for layer in self.network.graph.layers:
            fold = self.folds.get(layer.name)
            lanes[layer.name] = fold.output_lanes if fold else lanes[layer.inputs[0]]
        return lanes

    @cached_property
    def fused_pools(self) -> set[str]:
        return {fold.work.pool.name for fold in self.folds.values() if fold.work.pool}

    @cached_property
    def streamed(self) -> list[str]:
        hidden = {name for name, fold in self.folds.items() if fold.work.pool}
        return [layer.name for layer in self.network.graph.layers if layer.name not in hidden]

    # The stages

    @cached_property
    def stages(self) -> dict[str, Stage]:
        return {layer.name: self._stage(layer) for layer in self.network.graph.layers}

    @cached_property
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

    @cached_property
    def multipliers(self) -> int:
        return sum(fold.multipliers for fold in self.folds.values() if fold.work.mults)

    @cached_property
    def layer_work(self) -> dict[str, LayerWork]:
        return {name: LayerWork(fold.multipliers, fold.cycles) for name, fold in self.folds.items()}

    # The weights in SPRAM

    @cached_property
    def load_words(self) -> int:
        return LOAD_SPRAMS * max((rom.rows for fold in self.folds.values() if (rom := fold.spram_rom)), default=0)

    @cached_property
    def streamed_words(self) -> int:
        return 0

    def load_image(self) -> NDArray[np.uint16]:
        image = np.zeros((self.load_words // LOAD_SPRAMS, LOAD_SPRAMS), "<u2")
        for fold in self.folds.values():
            if rom := fold.spram_rom:
                image[: rom.rows, rom.sprams] = rom.image(weight_rom(fold))
        return image.ravel()

    # The timing

    @cached_property
    def cycles_per_image(self) -> int:
        return max(self.beats(INPUT), *(max(fold.cycles, fold.intake_cycles) for fold in self.folds.values()))

    @cached_property
    def reset_hold(self) -> int:
        return max(max(fold.latency, fold.drain_latency) for fold in self.folds.values()) + _SPARE_RESET_CYCLES

    @cached_property
    def reset_cycles(self) -> int:
        """A reset must first pass the last stage."""
        return self.reset_hold + len(self.network.graph.layers) + _RESET_PATH_CYCLES

    @cached_property
    def longest_wait(self) -> int:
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
