"""The search for kernel shapes and dense units."""

from .evolution import SearchResult, evolve
from .table import front_csv, trials_csv

__all__ = ["SearchResult", "evolve", "front_csv", "trials_csv"]
