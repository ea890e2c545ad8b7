"""Trains small convolutions on one core, with one image in each SIMD lane.

A library convolution vectorises over channels, which a net of eight channels in three kernel shapes cannot fill.
Across images every lane is busy whatever the layer's shape, and a tap that does not exist costs nothing.
"""

from .block import LaneBlock, averaged, compile_kernels, from_lanes, to_lanes
from .vectors import LANES

__all__ = ["LANES", "LaneBlock", "averaged", "compile_kernels", "from_lanes", "to_lanes"]
