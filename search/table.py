"""A search's results as rows, and as CSV."""

import csv
import io
import math
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import Any

from ..core.costs import costs
from ..core.graph import Graph
from .evolution import Candidate, SearchResult
from .front import Point, front

Row = dict[str, Any]


def history(result: SearchResult) -> Row:
    """Everything that a report shows of the search."""
    original = _net(result.original.graph) | {
        "name": result.original.name,
        "validation_accuracy": result.original.accuracy,
    }
    return {"candidates": [_row(each, result) for each in (*result.trials, *result.finalists)], "original": original}


def front_csv(result: SearchResult) -> str:
    """The fully trained nets; their accuracy is that of the integer network."""
    return _csv([_row(each, result) for each in result.finalists], "round")


def trials_csv(result: SearchResult) -> str:
    """The briefly trained nets; their accuracy is in float, and a failed one has no loss."""
    return _csv([_row(each, result) for each in result.trials if each.result.round == "trial"], "round", "model")


def _net(graph: Graph) -> Row:
    cost = costs(graph)
    return {"mults": cost.mults, **vars(cost), "layers": {layer.name: layer.describe() for layer in graph.layers[:-1]}}


def _row(candidate: Candidate, search: SearchResult) -> Row:
    result = candidate.result
    return _net(candidate.graph) | {
        "validation_accuracy": round(result.accuracy, 4),
        "validation_loss": round(result.loss, 4) if math.isfinite(result.loss) else None,
        "epochs": round(result.epochs, 2),
        "model": " ".join(name for name, model in search.references.items() if model is result.model),
        "round": result.round,
        "seconds": result.seconds,
    }


def _csv(rows: Sequence[Row], *unwanted: str) -> str:
    """Each layer has a column, which is empty for a net that lacks it."""
    best = front([Point(row["mults"], row["validation_accuracy"]) for row in rows])
    marked = [
        {key: row[key] for key in row if key not in ("layers", "seconds", *unwanted)}
        | {"on_front": index in best}
        | row["layers"]
        for index, row in enumerate(rows)
    ]
    columns = dict.fromkeys(key for row in marked for key in row)
    layers = _running_order(rows)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*(key for key in columns if key not in layers), *layers], lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(marked, key=lambda row: row["mults"]))
    return text.getvalue()


def _running_order(rows: Sequence[Row]) -> list[str]:
    order = TopologicalSorter[str]()
    for row in rows:
        for place, name in enumerate(names := list(row["layers"])):
            order.add(name, *names[:place])
    return list(order.static_order())
