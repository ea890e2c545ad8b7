"""From float to integer."""

from .linear import quantise
from .models import quantised_model
from .widths import Widths

__all__ = ["Widths", "quantise", "quantised_model"]
