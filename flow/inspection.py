"""The commands that ask about a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core import golden
from ..core.boards import DEFAULT_BOARD, board_named
from ..core.costs import layer_mults
from ..core.errors import BadInput, DoesNotFit
from ..core.files import staged_file
from ..core.model import Model, network_hash
from ..core.progress import Progress, silent
from ..rtl import Plan, plan
from .arguments import Location, Result, open_data, open_model, parse_rate
from .models import summary


def evaluate(
    model: Location | Model,
    data: Location,
    *,
    outputs: Location | None = None,
    mac: str | None = None,
    progress: Progress = silent,
) -> Result:
    """Runs the golden model on the test split. `outputs` saves its raw scores, in order, as an .npy file."""
    from ..train import float_scores

    loaded = open_model(model, mac)
    images, labels = open_data(data, loaded, progress).test
    progress("Evaluating")
    scores = golden.scores(loaded.network, images)
    if outputs:
        with staged_file(Path(outputs), "scores") as draft, draft.open("wb") as file:
            np.save(file, scores)
    float_accuracy = golden.accuracy(float_scores(loaded.float_network, images), labels)
    return {"accuracy": golden.accuracy(scores, labels), "float_accuracy": float_accuracy, "images": len(labels)}


def predict(
    model: Location | Model, files: Sequence[Location], *, mac: str | None = None, progress: Progress = silent
) -> Result:
    """Classifies image files, converted and resized to what the model takes."""
    from ..train import read_image

    if not files or isinstance(files, str):
        raise BadInput("give a list of image files to classify")
    loaded, images = open_model(model, mac), []
    for file in files:
        progress("Reading the images", len(images) / len(files))
        images.append(read_image(Path(file), loaded.network.graph.input_shape))
    rows = zip(files, golden.scores(loaded.network, np.stack(images)), strict=True)
    return {
        "predictions": [{"file": str(f), "class": loaded.classes[s.argmax()], "scores": s.tolist()} for f, s in rows]
    }


def info(
    model: Location | Model,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    mac: str | None = None,
    progress: Progress = silent,
) -> Result:
    """The layers, their costs, and the planner's estimate for the board."""
    chip, wanted, loaded = board_named(board), parse_rate(rate), open_model(model, mac)
    network, graph = loaded.network, loaded.network.graph
    layers = {
        layer.name: {"layer": layer.name, "kind": layer.describe(), "output": str(graph.shapes[layer.name])}
        for layer in graph.layers
    }
    rows: dict[str, Result] = dict(layers)
    for layer in graph.weighted():
        numbers = network.parameters[layer.name]
        widths = {"bits": numbers.weight_bits, "input_bits": network.operands(layer).bits}
        rows[layer.name] |= {"mults": layer_mults(graph, layer), **widths, "mac": str(numbers.mac)}
    result = {"layers": list(rows.values()), "input": str(graph.input_shape), "classes": list(loaded.classes)}
    result |= summary(loaded) | {
        "data": loaded.origin.data_name,
        "hash": network_hash(network)[:16],
        "board": chip.name,
    }
    progress("Planning")
    try:
        planned = plan(network, chip, wanted)
    except DoesNotFit as error:
        return result | {"fits": False, "reason": str(error)}
    for name, cost in planned.layer_resources.items():
        if fold := planned.folds.get(name):
            rows[name] |= {"multipliers": fold.multipliers, "cycles": fold.cycles}
        rows[name] |= {kind: count for kind, count in vars(cost).items() if getattr(chip.capacity, kind)}
    return result | {"fits": True, "plan": plan_summary(planned)}


def plan_summary(planned: Plan) -> Result:
    """The planner's figures; only `luts` is an estimate."""
    timing = {"clock_mhz": planned.clock_mhz, "cycles_per_image": planned.cycles_per_image}
    timing |= {"images_per_s": planned.images_per_s, "multipliers": planned.multipliers}
    return timing | {"multiplier_efficiency": planned.efficiency} | vars(planned.resources)
