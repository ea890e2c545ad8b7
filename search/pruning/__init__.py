"""Removes dense units and convolution channels without retraining."""

from .choice import METHODS, Goal, Pruned, pruned_front, pruned_model

__all__ = ["METHODS", "Goal", "Pruned", "pruned_front", "pruned_model"]
