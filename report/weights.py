"""A layer's float weights under the bins that made its integers."""

import numpy as np
from numpy.typing import NDArray

from ..core.layers import Weighted
from ..core.model import Model
from ..core.network import Interval
from ..quant.bins import edges, uniform_genes
from .charts import Chart

_MOST_WEIGHTS = 200_000
_FEWEST_BARS = 16
_MOST_BARS = 96
_LEAST_MARGIN = 1.5  # in levels, past the lowest and the highest integer
_MARGIN_SHARE = 0.1
_MOST_FULL_LINES = 32  # more would hide the bars, so they become ticks
_TICK_HEIGHT = 0.07
_FITTING_PASSES = 3
_ALL_BUT_OUTPUTS = (1, 2, 3)
_ALL_BUT_INPUTS = (0, 1, 2)
_TINY = 1e-30  # a channel of zeros gets the factor 1


def has_evolved_bins(model: Model, layer: Weighted) -> bool:
    return f"{layer.name}.weights" in model.bins


def bins_chart(model: Model, layer: Weighted) -> Chart:
    bits = model.network.parameters[layer.name].weight_bits
    genes = np.array(model.bins[f"{layer.name}.weights"]) if has_evolved_bins(model, layer) else uniform_genes(bits)
    cuts = edges(genes).round(3).tolist()
    values = in_steps(model, layer)
    low, high = Interval.of_weights(bits)
    margin = max(_LEAST_MARGIN, _MARGIN_SHARE * high)
    shown = (low - margin, high + margin)
    bar_count = int(np.clip(len(values) ** 0.5, _FEWEST_BARS, _MOST_BARS))
    counts, ends = np.histogram(values.clip(*shown), bar_count, shown)
    line_height = int(counts.max()) * (1 if len(cuts) < _MOST_FULL_LINES else _TICK_HEIGHT)
    bars = {
        "type": "bar",
        "x": ((ends[1:] + ends[:-1]) / 2).round(3).tolist(),
        "y": counts.tolist(),
        "marker": {"color": "--first"},
        "hovertemplate": "%{y} weights near %{x}<extra></extra>",
    }
    # A None lifts the pen, so one trace draws all of the lines.
    lines = {
        "x": [x for cut in cuts for x in (cut, cut, None)],
        "y": [0, line_height, None] * len(cuts),
        "mode": "lines",
        "line": {"color": "--third", "width": 1},
        "opacity": 0.7,
        "hoverinfo": "skip",
    }
    layout = {
        "showlegend": False,
        "bargap": 0,
        "xaxis": {"showgrid": False},
        "yaxis": {"visible": False},
        "margin": {"l": 4, "r": 4, "t": 4, "b": 24},
    }
    return {"data": [bars, lines], "layout": layout}


def in_steps(model: Model, layer: Weighted) -> NDArray[np.float64]:
    """The float weights in units of one integer level.

    A model does not keep its scales. Each is a factor for its output times one for its input, so alternating least
    squares finds them again.
    """
    floats = model.float_network.parameters[layer.name].weights
    outputs = slice(max(2, _MOST_WEIGHTS // floats[0].size))
    floats = floats[outputs].astype(float)
    fitted = model.network.parameters[layer.name].weights[outputs].astype(float)
    scales = np.ones((1, 1, 1, 1))
    for axes in [_ALL_BUT_OUTPUTS, _ALL_BUT_INPUTS] * _FITTING_PASSES:
        factor = ((floats * fitted).sum(axes, keepdims=True) + _TINY) / ((fitted**2).sum(axes, keepdims=True) + _TINY)
        fitted = fitted * factor
        scales = scales * factor
    return (floats / scales)[model.network.graph.taps(layer)[outputs]].ravel()
