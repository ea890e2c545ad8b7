from .evolution import SearchResult, evolve
from .published import Published
from .table import front_csv, history, trials_csv

__all__ = ["Published", "SearchResult", "evolve", "front_csv", "history", "trials_csv"]
