"""All that the planner needs to know of a network's numbers. So it can also plan a graph that has none yet."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from ..core.graph import INPUT, Graph
from ..core.layers import Summing, Weighted
from ..core.mac import EXACT, Mac
from ..core.network import Interval, Network
from ..targets.processors import Processor

Rescale = Literal["high", "word", "long"]
"""How a sum is requantised: by the rounded high word of one product, within 32 bits, or in 64 bits."""

WORD_BITS = 32


class Traits(NamedTuple):
    """These belong to one layer that sums."""

    weight_bits: int
    input_bits: int
    mac: Mac
    rescale: Rescale


AllTraits = Mapping[str, Traits]


def traits_of(network: Network, processor: Processor) -> AllTraits:
    return {
        layer.name: Traits(
            weight_bits=network.parameters[layer.name].weight_bits,
            input_bits=max(network.ranges[name].bits for name in layer.inputs),
            mac=network.parameters[layer.name].mac,
            rescale=_cheapest_rescale(network, layer, processor),
        )
        for layer in network.graph.summing()
    }


def usual_traits(graph: Graph, weight_bits: Callable[[Weighted], int], processor: Processor) -> AllTraits:
    """What the quantiser usually makes of a graph, at these widths."""
    hidden = "high" if "dsp" in processor.extensions else "word"
    return {
        layer.name: Traits(
            weight_bits=weight_bits(layer) if isinstance(layer, Weighted) else 8,
            input_bits=8,
            mac=EXACT,
            rescale="long" if layer.name == graph.output else hidden,
        )
        for layer in graph.summing()
    }


def input_value_bytes(graph: Graph, traits: AllTraits) -> int:
    return 2 if any(traits[layer.name].input_bits > 8 for layer in graph.readers(INPUT) if layer.name in traits) else 1


def _cheapest_rescale(network: Network, layer: Summing, processor: Processor) -> Rescale:
    numbers = network.parameters[layer.name]
    if layer.name == network.graph.output or numbers.shift.max() >= WORD_BITS:
        return "long"
    word = Interval.of_width(WORD_BITS, signed=True)
    if "dsp" in processor.extensions and word.holds(numbers.multiplier << WORD_BITS - numbers.shift):
        return "high"
    half = 1 << numbers.shift - 1
    products = [bound * numbers.multiplier for bound in network.sum_bounds(layer)]
    return "word" if all(word.holds(each) and word.holds(each + half) for each in products) else "long"
