"""A search's results as `front.csv`, `trials.csv` and the history that a report draws."""

import csv
import io
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

from ..core.costs import costs
from ..core.graph import Graph
from ..core.tasks import METRICS
from ..core.tasks.metrics import ACCURACY, BALANCED_ACCURACY, RELATIVE_RMSE, RMSE
from ..quant.widths import Widths
from .findings import Candidate, Findings
from .front import FrontPoint, front

Row = dict[str, Any]

_SHOWN_BESIDE = {BALANCED_ACCURACY: ACCURACY, RELATIVE_RMSE: RMSE}
"""Where nets are chosen by the first metric, the more familiar second one keeps its column."""
_DECIMALS_OF_A_SHARE = 4
_SIGNIFICANT_DIGITS = 5  # for an error, which can have any size in the user's units


def history(found: Findings) -> Row:
    """Everything that a report shows of the search."""
    baseline = found.baseline
    figures = {f"validation_{key}": baseline.figures.get(key) for key in _figure_keys(found)}
    candidates = [
        _row(each, found)
        | {
            "model": _reference_names(each, found),
            "round": each.evaluation.round,
            "seconds": each.evaluation.seconds,
            "layers": _layers(each.graph),
        }
        for each in (*found.trials, *found.semi_finalists, *found.finalists)
    ]
    original = _costs(baseline.graph) | figures | {"name": baseline.name, "layers": _layers(baseline.graph)}
    return {"metric": found.metric.key, "axis": found.axis._asdict(), "candidates": candidates, "original": original}


def front_csv(found: Findings) -> str:
    """Lists the fully trained nets, with the figures of their integer networks."""
    rows = [_row(each, found) | {"model": _reference_names(each, found)} for each in found.finalists]
    return _csv(rows, found.finalists, found)


def trials_csv(found: Findings) -> str:
    """Lists the briefly trained nets, with their figures. One that failed has no loss."""
    return _csv([_row(each, found) for each in found.trials], found.trials, found)


def _figure_keys(found: Findings) -> list[str]:
    return [metric.key for metric in (_SHOWN_BESIDE.get(found.metric), found.metric) if metric]


def _costs(graph: Graph) -> Row:
    cost = costs(graph)
    return {"mults": cost.mults, **vars(cost)}


def _layers(graph: Graph) -> dict[str, str]:
    return {layer.name: layer.describe() for layer in graph.layers[:-1]}


def _reference_names(candidate: Candidate, found: Findings) -> str:
    return " ".join(name for name, model in found.references.items() if model is candidate.evaluation.model)


def _row(candidate: Candidate, found: Findings) -> Row:
    evaluation = candidate.evaluation
    row = _costs(candidate.graph)
    if found.axis.is_rate:
        row |= _chip_columns(candidate, found.axis.key)
    else:
        row[found.axis.key] = round(candidate.cost)
    row |= {f"validation_{key}": _rounded_figure(evaluation.figures, key) for key in _figure_keys(found)}
    row["validation_loss"] = None if evaluation.failed else _significant(evaluation.loss)
    row["epochs"] = round(evaluation.epochs, 2)
    return row


def _chip_columns(candidate: Candidate, rate_key: str) -> Row:
    """`bits` and `mac` are written as the options of those names take them. Only a finalist has a rate."""
    design = candidate.design
    model = candidate.evaluation.model
    rate = {rate_key: candidate.evaluation.figure} if model else {}
    widths = Widths.of_network(model.network) if model else design.widths
    return rate | {
        "bits": str(widths),
        "mac": ",".join(f"{name}={mac}" for name, mac in design.macs.items()) or "exact",
    }


def _rounded_figure(figures: Mapping[str, float], key: str) -> float | None:
    """A failed training has a share of 0. It has no error at all, since an error of 0 would be perfect."""
    if METRICS[key].form == "share":
        return round(figures.get(key, 0), _DECIMALS_OF_A_SHARE)
    return _significant(figures[key]) if key in figures else None


def _significant(value: float) -> float:
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _csv(rows: Sequence[Row], candidates: Sequence[Candidate], found: Findings) -> str:
    """Adds `on_front` to each candidate's row, and a column for each layer that any of them has."""
    trained = [index for index, each in enumerate(candidates) if not each.evaluation.failed]
    points = [FrontPoint(candidates[index].cost, rows[index][f"validation_{found.metric.key}"]) for index in trained]
    on_front = {trained[place] for place in front(points, found.metric)}
    layers = [_layers(each.graph) for each in candidates]
    whole_rows = [row | {"on_front": index in on_front} | layers[index] for index, row in enumerate(rows)]
    columns = [*rows[0], "on_front", *_in_running_order(layers)] if rows else []
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(sorted(whole_rows, key=lambda row: row["mults"]))
    return text.getvalue()


def _in_running_order(nets: Sequence[Mapping[str, str]]) -> list[str]:
    """The names of all layers, in an order that every one of the nets agrees with."""
    order = TopologicalSorter[str]()
    for layers in nets:
        names = list(layers)
        for place, name in enumerate(names):
            order.add(name, *names[:place])
    return list(order.static_order())
