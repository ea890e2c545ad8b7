"""Seeded random models that take numbers, with each kind of task."""

from dataclasses import replace

import numpy as np
from evo_export.core import golden
from evo_export.core.encoding import NARROW_BITS, Numbers
from evo_export.core.graph import INPUT, Graph
from evo_export.core.layers import Add, Conv, Dense, Lookup, MaxPool, Shape
from evo_export.core.mac import EXACT
from evo_export.core.network import takes_wide_input
from evo_export.core.tasks import Anomaly, Classify, Regress, Several
from evo_export.core.tasks.anomaly import with_flag
from evo_export.core.vectors import synthetic_codes
from networks import as_model, chain, random_network

TASKS = {
    "one target": Regress(("strength",), (35.0,), (17.0,)),
    "anomaly": Anomaly(),
    "several": Several(
        (Classify(("a", "b", "c"), name="kind"), Regress(("x", "y"), (1e6, -3.0), (5.0, 0.01), name="place"))
    ),
}


def taking_numbers(network, bits, seed=0):
    """The same function of an input with this many bits, if the graph can take them, in wild units."""
    rng = np.random.default_rng(seed)
    graph = network.graph
    extra = bits - NARROW_BITS if takes_wide_input(graph) else 0
    step = 10 ** rng.uniform(-6, 6, graph.input_shape.channels)
    low = step * rng.normal(0, 10 ** rng.uniform(0, 7))
    changed = {}
    for layer in graph.readers(INPUT) if extra else ():
        numbers = network.parameters[layer.name]
        pad = None if numbers.pad is None else (numbers.pad << extra) + rng.integers(1 << extra)
        changed[layer.name] = replace(
            numbers, bias=numbers.bias << extra, shift=numbers.shift + extra, pad=pad, mac=EXACT
        )
    encoding = Numbers(tuple(low.tolist()), tuple(step.tolist()), bits=NARROW_BITS + extra)
    return replace(network, parameters={**network.parameters, **changed}, encoding=encoding)


def table_model(task, bits=12):
    network = taking_numbers(random_network(chain((1, 1, 5), 12, task.width), seed=2, bits=8), bits)
    if isinstance(task, Anomaly):
        network = with_flag(network, int(np.median(golden.run(network, synthetic_codes(network, 50))[:, 0])))
    return replace(as_model(network), task=task)


def residual_table_graph():
    """Dense layers feed every other kind of layer, so rows have to become maps and back."""
    layers = (
        Dense("first", (INPUT,), 7),
        Add("with_input", ("first", INPUT), relu=False),
        Dense("values", ("with_input",), 7, relu=False),
        Lookup("lookup", ("values",), "tanh"),
        Conv("conv", ("lookup",), ((1, 1),) * 4 + ((3, 3),) * 3),
        Add("with_row", ("conv", "values")),
        Dense("third", ("with_row",), 7),
        MaxPool("pool", ("third",), (1, 1)),
        Add("two_rows", ("pool", "first")),
        Dense("scores", ("two_rows",), 1, relu=False),
    )
    return Graph(Shape(1, 1, 7), layers)
