"""What Vivado HLS and Vitis HLS refuse, though C simulation passes, and a check of hls4ml's model against it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from hls4ml.model import ModelGraph

from ..core.errors import DoesNotFit

MOST_PARTITIONED = 4096
"""The elements of an array that is split into registers (error XFORM 203-103, at hls4ml's `maximum_size`)."""
MOST_UNROLLED = 4096
"""The turns of a loop that is unrolled (error XFORM 203-504). In a layer, each turn is a multiplier."""
WIDEST_RESHAPED = 65536
"""The bits in a word of a reshaped array (error XFORM 203-133). A layer reads one word of weights each cycle."""
WIDEST_BEAT = 4096
"""The bits that a stream moves at once, in Vitis HLS."""


class Demand(NamedTuple):
    amount: int
    limit: int
    what: str
    way_out: str


def require_within_limits(model: ModelGraph, layer_of_node: Mapping[str, str]) -> None:
    """This reads the finished model, so it does not rely on how the layers were split."""
    for node in model.get_layers():
        for demand in _demands(node):
            if demand.amount > demand.limit:
                raise DoesNotFit(
                    f"{layer_of_node[node.name]}: hls4ml would need {demand.amount:,} {demand.what}, and the vendor's "
                    f"tools take {demand.limit:,}; {demand.way_out}, or use `evo-export rtl`"
                )


def _demands(node: Any) -> Iterator[Demand]:
    """These follow the pragmas in hls4ml's streaming templates, with the Resource strategy."""
    for stream in node.variables.values():
        if stream.pragma:  # A flattened stream has none: it is only another name for its source.
            bits = stream.type.n_elem * stream.type.precision.width
            yield Demand(bits, WIDEST_BEAT, "bits in one beat of a stream", "use fewer channels")
    if node.class_name == "Dense":
        yield Demand(node.get_attr("n_in"), MOST_PARTITIONED, "registers for its inputs", "pool them first")
        yield Demand(node.get_attr("n_out"), MOST_PARTITIONED, "registers for its sums", "use fewer outputs")
    for role, channels in (("filt", "n_chan"), ("pool", "n_filt")):
        if height := node.get_attr(f"{role}_height"):
            sides = node.get_attr("dilated_window") or (height, node.get_attr(f"{role}_width"))
            window = sides[0] * sides[1] * node.get_attr(channels)
            yield Demand(window, MOST_PARTITIONED, "registers for its window", "use two layers with smaller windows")
    if weights := node.weights.get("weight"):
        multipliers = weights.data.size // node.get_attr("reuse_factor")
        yield Demand(multipliers, MOST_UNROLLED, "multipliers in one loop", "lower --rate")
        word_bits = multipliers * weights.type.precision.width
        yield Demand(word_bits, WIDEST_RESHAPED, "bits in one word of weights", "lower --rate")
