"""A layer's float weights under the bins that made its integers."""

import numpy as np
from numpy.typing import NDArray

from ..core.layers import Weighted
from ..core.model import Model
from ..core.network import Interval
from ..quant.bins import edges, uniform_genes
from .charts import Chart

_MOST_WEIGHTS = 200_000
_MOST_FULL_LINES = 32


def bins_chart(model: Model, layer: Weighted) -> Chart:
    bits = model.network.parameters[layer.name].weight_bits
    cuts = edges(np.array(model.bins.get(f"{layer.name}.weights") or uniform_genes(bits)))
    values, (low, high) = in_steps(model, layer), Interval.of_weights(bits)
    margin, bars = max(1.5, high / 10), int(np.clip(len(values) ** 0.5, 16, 96))
    counts, ends = np.histogram(values.clip(low - margin, high + margin), bars, (low - margin, high + margin))
    height = int(counts.max()) * (1 if len(cuts) < _MOST_FULL_LINES else 0.07)
    weights = {
        "x": ((ends[1:] + ends[:-1]) / 2).round(3).tolist(),
        "y": counts.tolist(),
        "marker": {"color": "--first"},
    }
    lines = {"x": [x for cut in cuts.round(3).tolist() for x in (cut, cut, None)], "y": [0, height, None] * len(cuts)}
    traces = [
        weights | {"type": "bar", "hovertemplate": "%{y} weights near %{x}<extra></extra>"},
        lines | {"mode": "lines", "line": {"color": "--third", "width": 1}, "opacity": 0.7, "hoverinfo": "skip"},
    ]
    layout = {"showlegend": False, "bargap": 0, "yaxis": {"visible": False}, "xaxis": {"showgrid": False}}
    return {"data": traces, "layout": layout | {"margin": {"l": 4, "r": 4, "t": 4, "b": 24}}}


def in_steps(model: Model, layer: Weighted) -> NDArray[np.float64]:
    """A model keeps no steps. Each is one factor for its output and one for its input, found by least squares."""
    floats, integers = (each.parameters[layer.name].weights for each in (model.float_network, model.network))
    rows = slice(max(2, _MOST_WEIGHTS // floats[0].size))
    floats, fitted, steps = floats[rows].astype(float), integers[rows].astype(float), np.ones((1, 1, 1, 1))
    for axes in [(1, 2, 3), (0, 1, 2)] * 3:
        factor = ((floats * fitted).sum(axes, keepdims=True) + 1e-30) / ((fitted**2).sum(axes, keepdims=True) + 1e-30)
        fitted, steps = fitted * factor, steps * factor
    return (floats / steps)[model.network.graph.taps(layer)[rows]].ravel()
