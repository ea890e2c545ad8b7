"""What scores mean. Training, quantising, pruning and the search ask a task, and know nothing of classes."""

from .anomaly import Anomaly
from .classify import Classify
from .metrics import METRICS, Metric
from .regress import Regress
from .several import Several
from .task import Figures, Scores, Targets, Task

TASKS: dict[str, type[Task]] = {task.kind: task for task in (Classify, Regress, Anomaly)}

__all__ = [
    "METRICS",
    "TASKS",
    "Anomaly",
    "Classify",
    "Figures",
    "Metric",
    "Regress",
    "Scores",
    "Several",
    "Targets",
    "Task",
]
