"""What a streaming core has ahead of its first layer. `plan/front.py` gives the sizes.

sound:    samples -> SlidingWindows (frames) -> LogMelBank -> SlidingWindows -> the first layer
a sensor: samples -> Scaler ----------------------------------^
"""

from .chain import build_front

__all__ = ["build_front"]
