"""The objective of a search for a processor."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

from ...core.costs import weight_count
from ...core.encoding import PIXELS, Encoding
from ...core.errors import DoesNotFit
from ...core.graph import Graph
from ...core.network import Network
from ...mcu.planner import plan, plan_graph, quickest_plan
from ...quant.widths import C8F4
from ...targets.processors import Processor
from ..front import Axis
from .objective import Design, Objective


@dataclass(frozen=True)
class OnProcessor(Objective):
    """The fewest instructions, at C8F4, of the nets that fit the processor's RAM and flash."""

    processor: Processor
    encoding: Encoding = PIXELS

    axis: ClassVar[Axis] = Axis("instructions", "predicted instructions for one sample")

    def reading(self, encoding: Encoding) -> OnProcessor:
        return replace(self, encoding=encoding)

    def cost(self, design: Design) -> float:
        """Planning for tight memory is too slow for every child, so only a finalist's `figure` includes it."""
        return _fewest_instructions(design.graph, self.processor)

    def load(self, design: Design) -> float:
        graph = design.graph
        bits = sum(weight_count(graph, layer) * C8F4.of(layer) for layer in graph.weighted())
        return bits / 8 / self.processor.flash_bytes

    def admits(self, design: Design) -> bool:
        try:
            return bool(plan_graph(design.graph, C8F4.of, self.processor, self.encoding))
        except DoesNotFit:
            return False

    def admits_trained(self, network: Network) -> bool:
        try:
            return bool(plan(network, self.processor))
        except DoesNotFit:
            return False

    def figure(self, network: Network) -> float:
        return plan(network, self.processor).instructions

    def refusal(self) -> str:
        return f"{self.processor.name}; use smaller inputs, or more --ram or --flash"


@lru_cache(1 << 12)
def _fewest_instructions(graph: Graph, processor: Processor) -> int:
    return quickest_plan(graph, C8F4.of, processor).instructions
