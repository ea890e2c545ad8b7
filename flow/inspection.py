"""The commands that ask about a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from ..core import golden
from ..core.costs import layer_mults
from ..core.errors import BadInput, DoesNotFit
from ..core.stored import network_hash
from ..core.system.files import staged_file
from ..core.system.progress import Progress, silent
from ..rtl.plan import Plan, plan
from ..targets.boards import DEFAULT_BOARD, board_named
from .arguments import Location, Result, parse_rate
from .inputs import AnyModel, Data, Inputs, Reading, column_choice
from .models import preprocessing, summary


def evaluate(
    model: AnyModel,
    data: Data,
    *,
    outputs: Location | None = None,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Runs the golden model on the test split. `outputs` saves its raw scores, in order, as an .npy file."""
    from ..train import float_scores

    given = Inputs(model, data, progress, mac, **reading)
    loaded, (images, labels) = given.model, given.dataset.test
    progress("Evaluating")
    scores = golden.run(loaded.network, loaded.network.encoding.rounded(images))
    if outputs:
        with staged_file(Path(outputs), "scores") as draft, draft.open("wb") as file:
            np.save(file, scores)
    dataset = given.dataset
    figures: Result = {"task": loaded.task.outputs[0].kind, **dataset.figures(scores * loaded.score_step, labels)}
    if dataset.labelled:
        in_float = dataset.figures(float_scores(loaded.float_network, images), labels)
        figures |= {f"float_{key}": value for key, value in in_float.items() if not isinstance(value, dict)}
        figures |= given.test_note
    return figures | {"images": len(labels)} | preprocessing(loaded)


def predict(
    model: AnyModel,
    files: Sequence[Location],
    *,
    data: Data | None = None,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Classifies image files, converted and resized to what the model takes, and the rows of CSV and .npy files."""
    from ..data import read_samples

    if not files or isinstance(files, str):
        raise BadInput("give a list of files to classify")
    given = Inputs(model, data, progress, mac, **reading)
    loaded, places, samples = given.model, [], []
    for file in files:
        progress("Reading the inputs", len(samples) / len(files))
        images, rows = read_samples(Path(file), loaded, column_choice(given.table))
        places += [{"file": str(file)} | ({"row": row} if row else {}) for row in rows]
        samples.append(images)
    scores = golden.run(loaded.network, np.concatenate(samples))
    found = zip(places, loaded.task.decode(scores * loaded.score_step), scores.tolist(), strict=True)
    return {"predictions": [place | answer | {"scores": row} for place, answer, row in found]}


def info(
    model: AnyModel,
    *,
    board: str = DEFAULT_BOARD,
    rate: str | float | None = None,
    data: Data | None = None,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """The layers, their costs, and the planner's estimate for the board."""
    chip, wanted, loaded = board_named(board), parse_rate(rate), Inputs(model, data, progress, mac, **reading).model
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
    result = {"layers": list(rows.values()), "input": str(graph.input_shape)}
    result |= {key: value for key, value in loaded.describe_outputs().items() if key not in ("name", "rule")}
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
