"""From float to integer."""

from .calibration import quantise
from .diagnosis import LosesTooMuch
from .evolution import Strategy
from .layer import LINEAR, Method
from .models import Quantisation, quantised_model
from .width_search import smallest_model
from .widths import Widths

__all__ = [
    "LINEAR",
    "LosesTooMuch",
    "Method",
    "Quantisation",
    "Strategy",
    "Widths",
    "quantise",
    "quantised_model",
    "smallest_model",
]
