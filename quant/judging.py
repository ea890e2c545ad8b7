"""An integer network, ready to have its layers' numbers changed and judged."""

from collections.abc import Mapping

import numpy as np

from ..core.network import FloatNetwork, Parameters
from ..data import Dataset, Samples
from ..train.held_out import HeldOut
from ..train.operations import Compute, Step, steps
from .calibration import FEWEST_SAMPLES, Calibrated
from .integer_steps import SummingStep, integer_program

_STORED_VALUES = 1 << 26


def held_out_integers(floats: FloatNetwork, start: Calibrated, dataset: Dataset, samples: Samples) -> HeldOut:
    """Takes as many of the samples as it can keep every layer's values for."""
    graph = floats.graph
    program = integer_program(start.network)
    stored = graph.input_shape.size + sum(graph.shapes[step.result].size for step in program)
    inputs, targets = samples.take(slice(max(FEWEST_SAMPLES, _STORED_VALUES // stored)))
    codes = start.network.encoding.rounded(inputs).astype(np.float32)
    return HeldOut(dataset, floats, inputs, targets, program, program_inputs=codes, score_step=start.score_step)


def changed_steps(floats: FloatNetwork, changed: Mapping[str, Parameters]) -> dict[Step, Compute]:
    graph = floats.graph
    chosen = (step for step in steps(graph) if step.layer.name in changed)
    return {step: SummingStep(graph, step, changed[step.layer.name]) for step in chosen}
