"""The search's and the pruning's results as Plotly charts. A colour is the name of one of the page's CSS variables."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from ..core.tasks import METRICS, Metric
from ..core.tasks.metrics import ACCURACY

Record = Mapping[str, Any]
"""A part of a command's result, as its JSON has it."""
Chart = dict[str, Any]
"""Plotly's `data` and `layout`."""
Trace = dict[str, Any]


class _Dots(NamedTuple):
    name: str
    colour: str
    size: int


_DOTS_OF_ROUND = {
    "trial": _Dots("trials", "--faint", 7),
    "semi-final": _Dots("semi-finalists", "--second", 7),
    "final": _Dots("finalists", "--first", 11),
}
_STAIRS = {"mode": "lines", "line": {"color": "--first", "shape": "hv"}, "hoverinfo": "skip"}
_WIDE_RANGE_OF_COST = 30  # past this ratio, only the powers of ten have room for a label
_WIDE_RANGE_OF_ERROR = 10  # past this ratio, a few bad nets would flatten the good ones on a linear axis


def search_metric(search: Record) -> Metric:
    """A search from before there were tasks names no metric, and went by accuracy."""
    return METRICS[search.get("metric", ACCURACY.key)]


def front_chart(search: Record) -> Chart:
    # The search's libraries take a second to import, which a report without a search need not wait for.
    from ..search.front import MULTIPLICATIONS, Axis, FrontPoint, front

    metric = search_metric(search)
    axis = Axis(**search["axis"]) if "axis" in search else MULTIPLICATIONS
    # Only the finalists are measured for a rate.
    rounds = {round: rows for round, rows in _by_round(search).items() if axis.key in rows[0]}
    finalists = rounds["final"]
    points = [FrontPoint(axis.cost(row[axis.key]), _value(row, metric)) for row in finalists]
    on_front = [finalists[index] for index in front(points, metric)]
    stairs = {"x": [row[axis.key] for row in on_front], "y": [_value(row, metric) for row in on_front]}
    traces = [stairs | {"showlegend": False, **_STAIRS}]
    traces += [_nets(rows, axis.key, metric, _DOTS_OF_ROUND[round]) for round, rows in rounds.items()]
    traces += [_original(search["original"], metric)] if axis == MULTIPLICATIONS else []
    traces += [_reference_labels(finalists, metric, axis.key)]
    cheapest = min(row["mults"] for row in search["candidates"])
    is_wide = axis == MULTIPLICATIONS and search["original"]["mults"] > _WIDE_RANGE_OF_COST * cheapest
    cost_axis = {"title": {"text": axis.title}, "type": "log", "dtick": 1 if is_wide else "D2", "tickformat": "~s"}
    full_height_axis = {"overlaying": "y", "visible": False, "range": [0, 1]}
    metric_axis = _metric_axis(metric, [_value(row, metric) for rows in rounds.values() for row in rows])
    return {"data": traces, "layout": {"xaxis": cost_axis, "yaxis": metric_axis, "yaxis2": full_height_axis}}


def progress_chart(search: Record) -> Chart:
    metric = search_metric(search)
    rounds = _by_round(search)
    in_order = sorted((row for rows in rounds.values() for row in rows), key=lambda row: row["seconds"])
    values = [_value(row, metric) for row in in_order]
    best_so_far = list(accumulate(values, lambda best, value: max(best, value, key=metric.merit)))
    traces = [{"x": [row["seconds"] for row in in_order], "y": best_so_far, "name": "best so far", **_STAIRS}]
    traces += [_nets(rows, "seconds", metric, _DOTS_OF_ROUND[round]) for round, rows in rounds.items()]
    time_axis = {"title": {"text": "seconds"}, "rangemode": "tozero"}
    return {"data": traces, "layout": {"xaxis": time_axis, "yaxis": _metric_axis(metric, values)}}


def pruning_chart(pruning: Record, metric: Metric) -> Chart:
    values = {point["units"]: _value(point, metric) for point in pruning["front"]}

    def trace(name: str, units: Sequence[int], **style: Any) -> Trace:
        texts = [f"{count:,} units: {metric.text(values[count])}" for count in units]
        return {"name": name, "x": units, "y": [values[count] for count in units], "text": texts, **style}

    traces = [
        trace("in float", list(values), mode="lines+markers", line={"color": "--second"}),
        trace("original", [pruning["units_before"]], mode="markers", marker={"color": "--third", "size": 12}),
        trace("chosen", [pruning["units_after"]], mode="markers", marker={"color": "--first", "size": 12}),
    ]
    units_axis = {"title": {"text": "units"}, "rangemode": "tozero"}
    return {
        "data": [each | {"hoverinfo": "text"} for each in traces],
        "layout": {"xaxis": units_axis, "yaxis": _metric_axis(metric, list(values.values()))},
    }


def _value(row: Record, metric: Metric) -> float:
    return row[f"validation_{metric.key}"]


def _metric_axis(metric: Metric, values: Sequence[float]) -> dict[str, Any]:
    title = f"validation {metric.title}"
    tick_format = ".1%" if metric.text(0).endswith("%") else "~g"
    if metric.form == "share":
        return {"title": {"text": title}, "tickformat": tick_format}
    is_wide = max(values) > _WIDE_RANGE_OF_ERROR * min(values) > 0
    scale = {"type": "log", "dtick": "D2"} if is_wide else {}
    return {"title": {"text": f"{title} (lower is better)"}, "tickformat": tick_format, **scale}


def _by_round(search: Record) -> dict[str, list[Record]]:
    """Leaves out the trainings that failed, which have no loss, and the rounds that trained nothing."""
    trained = [row for row in search["candidates"] if row["validation_loss"] is not None]
    rounds = {round: [row for row in trained if row["round"] == round] for round in _DOTS_OF_ROUND}
    return {round: rows for round, rows in rounds.items() if rows}


def _nets(rows: Sequence[Record], across: str, metric: Metric, dots: _Dots) -> Trace:
    return {
        "name": dots.name,
        "x": [row[across] for row in rows],
        "y": [_value(row, metric) for row in rows],
        "text": [_hover_text(row, metric) for row in rows],
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {"color": dots.colour, "size": dots.size},
    }


def _hover_text(row: Record, metric: Metric) -> str:
    heading = f"<b>{metric.text(_value(row, metric))} at {row['mults']:,}</b>"
    return "<br>".join([heading, *(_plain_text(f"{name}: {kind}") for name, kind in row["layers"].items())])


def _plain_text(text: str) -> str:
    """Plotly reads tags and links in a chart's texts, which a user's names must not become."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _original(original: Record, metric: Metric) -> Trace:
    """The user's own net is a diamond. A template was not trained, so a line marks only its cost."""
    if _value(original, metric) is not None:
        trace = _nets([original], "mults", metric, _Dots(original["name"], "--third", 12))
        trace["marker"]["symbol"] = "diamond"
        return trace
    return {
        "name": f"{original['name']}, not trained",
        "x": [original["mults"]] * 2,
        "y": [0, 1],
        "yaxis": "y2",
        "mode": "lines",
        "line": {"color": "--third", "dash": "dot"},
        "hoverinfo": "name+x",
    }


def _reference_labels(finalists: Sequence[Record], metric: Metric, across: str) -> Trace:
    named = [row for row in finalists if row["model"]]
    fewest_mults = min(row["mults"] for row in finalists)

    def position(row: Record) -> str:
        """A label lies on the better side of the front, where there are no other nets, but never over the axis."""
        if "ref1" in row["model"]:
            return "middle right"
        if row["mults"] == fewest_mults:
            return "bottom right"
        return "top left" if metric.form == "share" else "bottom left"

    return {
        "x": [row[across] for row in named],
        "y": [_value(row, metric) for row in named],
        "text": [row["model"].title().replace(" ", ", ") for row in named],
        "textposition": [position(row) for row in named],
        "mode": "markers+text",
        "marker": {"size": 16, "opacity": 0},
        "hoverinfo": "skip",
        "showlegend": False,
        "cliponaxis": False,
    }
