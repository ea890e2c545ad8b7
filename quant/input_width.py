"""Gives the input more than 8 bits where rounding it to 8 changes the float network's answers."""

import math

import numpy as np

from ..core.encoding import MAX_INPUT_BITS, NARROW_BITS, Encoding, Numbers, Scaled
from ..core.graph import INPUT, Graph
from ..core.layers import Weighted
from ..core.network import FloatNetwork, takes_wide_input
from ..train.inference import float_scores
from .losses import Loss, LossMeter
from .widths import MAX_BITS, Widths

NOTABLE_LOSS = 0.5
"""A smaller loss is not worth wider multipliers, nor a second calibration."""
_NO_LOSS = 0.1
_BITS_AT_ONCE = 2
_PRODUCT_SUM_BITS = 30  # leaves the rest of a 32-bit accumulator to the bias
_LEAST_GAIN = 2  # where more bits do not divide the divergence by this, it comes from clipping


def input_encoding(floats: FloatNetwork, encoding: Numbers, widths: Widths, meter: LossMeter) -> Numbers:
    narrow = encoding.with_bits(NARROW_BITS)
    most_bits = most_input_bits(floats.graph, widths)
    if most_bits <= NARROW_BITS:
        return narrow
    narrow_loss = rounding_loss(floats, narrow, meter)
    if narrow_loss.proven <= NOTABLE_LOSS:
        return narrow
    widest = encoding.with_bits(most_bits)
    least_loss = rounding_loss(floats, widest, meter)
    if _LEAST_GAIN * least_loss.divergence > narrow_loss.divergence:
        return narrow
    for bits in range(NARROW_BITS + _BITS_AT_ONCE, most_bits, _BITS_AT_ONCE):
        wider = encoding.with_bits(bits)
        if rounding_loss(floats, wider, meter).worst <= least_loss.worst + _NO_LOSS:
            return wider
    return widest


def rounding_loss(floats: FloatNetwork, encoding: Encoding, meter: LossMeter) -> Loss:
    """What the float network loses when it gets only the input's codes."""
    return meter.of_scores(float_scores(floats, through_codes(encoding, meter.inputs)))


def through_codes(encoding: Encoding, inputs: Scaled) -> Scaled:
    return encoding.rounded(inputs).astype(np.float32) / encoding.codes_per_unit


def most_input_bits(graph: Graph, widths: Widths) -> int:
    """The widest input with which no sum can overflow, whatever the weights."""
    if not takes_wide_input(graph):
        return NARROW_BITS
    most = MAX_INPUT_BITS
    for layer in graph.summing():
        if INPUT in layer.inputs:
            weight_bits = widths.of(layer) if isinstance(layer, Weighted) else MAX_BITS
            largest_gain = math.prod(graph.weight_shape(layer)[1:]) << weight_bits - 1
            most = min(most, _PRODUCT_SUM_BITS - math.ceil(math.log2(largest_gain)))
    return most
