"""The search's and the pruning's results as Plotly figures. A colour is the name of one of the page's variables."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

Record = Mapping[str, Any]
Figure = dict[str, Any]

_ROUNDS = {
    "trial": ("trials", "--faint"),
    "semi-final": ("semi-finalists", "--second"),
    "final": ("finalists", "--first"),
}
_ACCURACY = {"title": {"text": "validation accuracy"}, "tickformat": ".1%"}


def front_chart(search: Record) -> Figure:
    # The search's libraries take a second to import, which a report without a search need not wait for.
    from ..search.front import Point, front

    rounds, original = _by_round(search), search["original"]
    finalists = rounds["final"]
    best = [finalists[index] for index in front([Point(row["mults"], row["validation_accuracy"]) for row in finalists])]
    line = {"mode": "lines", "line": {"color": "--first", "shape": "hv"}, "hoverinfo": "skip", "showlegend": False}
    traces = [_dots(best, "mults", "final") | line, *(_dots(rows, "mults", name) for name, rows in rounds.items())]
    spans_decades = original["mults"] > 30 * min(row["mults"] for row in search["candidates"])
    layout: Figure = {
        "xaxis": {
            "title": {"text": "multiplications for one image"},
            "type": "log",
            "dtick": 1 if spans_decades else "D2",
            "tickformat": "~s",
        }
    }
    if original["validation_accuracy"] is None:
        mults = original["mults"]
        line = {"mode": "lines", "line": {"color": "--third", "dash": "dot"}, "yaxis": "y2", "hoverinfo": "name+x"}
        traces.append({"x": [mults, mults], "y": [0, 1], "name": f"{original['name']}, not trained", **line})
        layout["yaxis2"] = {"overlaying": "y", "visible": False, "range": [0, 1]}
    else:
        marker = {"color": "--third", "size": 12, "symbol": "diamond"}
        traces.append(_dots([original], "mults", "final") | {"name": original["name"], "marker": marker})
    named = [row for row in finalists if row["model"]]
    labels = {
        "text": [row["model"].title().replace(" ", ", ") for row in named],
        "textposition": ["middle right" if "ref1" in row["model"] else "top left" for row in named],
        "mode": "markers+text",
        "marker": {"size": 16, "opacity": 0},
        "hoverinfo": "skip",
        "showlegend": False,
        "cliponaxis": False,
    }
    traces.append(_dots(named, "mults", "final") | labels)
    return {"data": traces, "layout": layout | {"yaxis": _ACCURACY}}


def progress_chart(search: Record) -> Figure:
    rounds = _by_round(search)
    rows = sorted((row for rows in rounds.values() for row in rows), key=lambda row: row["seconds"])
    best = list(accumulate((row["validation_accuracy"] for row in rows), max))
    line = {"mode": "lines", "name": "best so far", "line": {"color": "--first", "shape": "hv"}, "hoverinfo": "skip"}
    traces = [{"x": [row["seconds"] for row in rows], "y": best, **line}]
    traces += [_dots(rows, "seconds", name) for name, rows in rounds.items()]
    return {
        "data": traces,
        "layout": {"xaxis": {"title": {"text": "seconds"}, "rangemode": "tozero"}, "yaxis": _ACCURACY},
    }


def pruning_chart(pruning: Record) -> Figure:
    units, accuracies = zip(*(point.values() for point in pruning["front"]), strict=True)
    hover = {"hovertemplate": "%{x} units: %{y}<extra></extra>"}
    traces = [
        {
            "x": units,
            "y": accuracies,
            "name": "in float",
            "mode": "lines+markers",
            "line": {"color": "--second"},
            **hover,
        }
    ]
    for name, key, colour in (("original", "units_before", "--third"), ("chosen", "units_after", "--first")):
        marker, accuracy = {"color": colour, "size": 12}, accuracies[units.index(pruning[key])]
        traces.append(
            {"x": [pruning[key]], "y": [accuracy], "name": name, "mode": "markers", "marker": marker, **hover}
        )
    return {
        "data": traces,
        "layout": {"xaxis": {"title": {"text": "units"}, "rangemode": "tozero"}, "yaxis": _ACCURACY},
    }


def _by_round(search: Record) -> dict[str, list[Record]]:
    rows = [row for row in search["candidates"] if row["validation_accuracy"]]
    return {name: found for name in _ROUNDS if (found := [row for row in rows if row["round"] == name])}


def _dots(rows: Sequence[Record], across: str, round: str) -> Figure:
    name, colour = _ROUNDS[round]
    return {
        "x": [row[across] for row in rows],
        "y": [row["validation_accuracy"] for row in rows],
        "text": [
            "<br>".join(
                [f"<b>{row['validation_accuracy']:.2%} at {row['mults']:,}</b>", *map(": ".join, row["layers"].items())]
            )
            for row in rows
        ],
        "name": name,
        "mode": "markers",
        "hoverinfo": "text",
        "marker": {"color": colour, "size": 11 if round == "final" else 7},
    }
