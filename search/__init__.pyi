from .evolution import evolve
from .findings import Findings
from .published import PublishedMethod
from .records import front_csv, history, trials_csv
from .schedule import Budget
from .settings import SearchSettings
from .spaces import Limits

__all__ = [
    "Budget",
    "Findings",
    "Limits",
    "PublishedMethod",
    "SearchSettings",
    "evolve",
    "front_csv",
    "history",
    "trials_csv",
]
