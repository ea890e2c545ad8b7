"""A search's results as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from ..core.costs import costs
from ..core.graph import Graph
from .evolution import SearchResult
from .front import Point, front


def front_csv(result: SearchResult) -> str:
    """The fully trained nets; their accuracy is that of the integer network."""
    rows = []
    for finalist in result.finalists:
        model = finalist.model
        names = " ".join(name for name, reference in result.references.items() if reference is model)
        rows.append(_row(model.network.graph, model.origin.validation_accuracy, finalist.epochs) | {"model": names})
    return _csv(rows)


def trials_csv(result: SearchResult) -> str:
    """The briefly trained nets; their accuracy is in float."""
    return _csv([_row(t.graph, t.accuracy, t.epochs) | {"validation_loss": round(t.loss, 4)} for t in result.trials])


def _row(graph: Graph, accuracy: float, epochs: float) -> dict[str, Any]:
    cost = costs(graph)
    row = {"mults": cost.mults, **vars(cost), "validation_accuracy": round(accuracy, 4), "epochs": round(epochs, 2)}
    return row | {layer.name: layer.describe() for layer in graph.weighted() if layer.name != graph.output}


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    best = front([Point(row["mults"], row["validation_accuracy"]) for row in rows])
    marked = [row | {"on_front": index in best} for index, row in enumerate(rows)]
    text = io.StringIO()
    writer = csv.DictWriter(text, marked[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(marked, key=lambda row: row["mults"]))
    return text.getvalue()
