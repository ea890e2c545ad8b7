"""A search's results as rows, and as CSV."""

import csv
import io
import math
from collections.abc import Sequence
from typing import Any

from ..core.costs import costs
from .evolution import Candidate, SearchResult
from .front import Point, front

Row = dict[str, Any]


def finalist_rows(result: SearchResult) -> list[Row]:
    """Their accuracy is that of the integer network."""
    return [
        _row(each)
        | {"model": " ".join(name for name, model in result.references.items() if model is each.result.model)}
        for each in result.finalists
    ]


def trial_rows(result: SearchResult) -> list[Row]:
    """Their accuracy is in float."""
    return [_row(each) | {"round": each.result.round} for each in result.trials]


def front_csv(result: SearchResult) -> str:
    return _csv(finalist_rows(result))


def trials_csv(result: SearchResult) -> str:
    return _csv(trial_rows(result))


def _row(candidate: Candidate) -> Row:
    graph, result, cost = candidate.graph, candidate.result, costs(candidate.graph)
    layers = {layer.name: layer.describe() for layer in graph.layers[:-1]}
    loss = round(result.loss, 4) if math.isfinite(result.loss) else "failed"
    figures = {
        "validation_accuracy": round(result.accuracy, 4),
        "validation_loss": loss,
        "epochs": round(result.epochs, 2),
    }
    return {"mults": cost.mults, **vars(cost), **figures, "seconds": result.seconds, "layers": layers}


def _csv(rows: Sequence[Row]) -> str:
    """Each layer has a column, which is empty for a net that lacks it."""
    best = front([Point(row["mults"], row["validation_accuracy"]) for row in rows])
    marked = [
        {key: row[key] for key in row if key not in ("layers", "seconds")} | {"on_front": index in best} | row["layers"]
        for index, row in enumerate(rows)
    ]
    deepest_first = sorted(marked, key=len, reverse=True)
    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(key for row in deepest_first for key in row), lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(marked, key=lambda row: row["mults"]))
    return text.getvalue()
