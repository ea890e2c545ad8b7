"""Lays the facts out as sections."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from plotly.offline import get_plotlyjs

from ..core.layers import Conv
from ..core.model import Model
from ..core.network import Integers
from ..core.system.templates import render
from ..core.tasks import METRICS, Classify, Scores, Targets
from ..targets.boards import Board
from ..targets.resources import RESOURCE_NAMES
from .charts import Record, front_chart, progress_chart, pruning_chart
from .weights import bins_chart

_MOST_CLASSES = 24


class Verdict(NamedTuple):
    check: str
    outcome: Literal["passed", "failed", "not run"]
    detail: str


@dataclass(frozen=True)
class Facts:
    name: str
    model: Model
    scores: Scores
    """The integer network's, on the test split."""
    targets: Targets
    labelled: bool
    info: Record
    """The `info` command's result."""
    board: Board
    verdicts: Sequence[Verdict]
    tests_on_all: bool
    """Whether the test split is every sample, for data other than the model was made with."""
    built: Record | None = None
    search: Record | None = None
    pruning: Record | None = None


def report_html(facts: Facts) -> str:
    model, graph, charts = facts.model, facts.model.network.graph, {}
    if facts.search:
        charts |= {"front": front_chart(facts.search), "progress": progress_chart(facts.search)}
    if facts.pruning:
        charts["pruning"] = pruning_chart(facts.pruning, METRICS[model.origin.metric])
    charts |= {f"bins-{layer.name}": bins_chart(model, layer) for layer in graph.weighted()}
    kernels = {layer.name: Counter(layer.kernels) for layer in graph.layers if isinstance(layer, Conv)}
    resources = {kind: name for kind, name in RESOURCE_NAMES.items() if getattr(facts.board.capacity, kind)}
    task, metric = model.task, model.task.metric(facts.targets, facts.labelled)
    measured = task.figures(facts.scores, facts.targets, facts.labelled).get(metric.key)
    confusion = task.confusion(facts.scores, facts.targets) if isinstance(task, Classify) else None
    return render(
        __package__,
        "report.html",
        **vars(facts),
        measure=metric.title,
        measured=metric.text(measured) if isinstance(measured, float) else "none",
        matrix=_shown_classes(confusion, task.classes)
        if isinstance(task, Classify) and confusion is not None
        else None,
        kernels=kernels,
        resources=resources,
        charts=charts,
        plotly=get_plotlyjs(),
    )


def _shown_classes(confusion: Integers, classes: Sequence[str]) -> Mapping[str, Any]:
    """Of many classes, those with the most errors."""
    errors = confusion.sum(0) + confusion.sum(1) - 2 * confusion.diagonal()
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_CLASSES])
    rows = [(classes[row], confusion[row, shown].tolist(), max(1, int(confusion[row].sum()))) for row in shown]
    return {"rows": rows, "is_whole": len(shown) == len(classes)}
