"""Float to integer with a scale for each channel, chosen for the least squared error."""

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.graph import INPUT, MaxPool
from ..core.network import (
    MULTIPLIER_BITS,
    SCORE_BITS,
    FloatNetwork,
    FloatParameters,
    Images,
    Integers,
    Interval,
    Network,
    Parameters,
)
from ..train.inference import float_trace
from .rounding import InputMoments
from .widths import C8F4, Widths

ACTIVATION_BITS = 8
_CALIBRATION_VALUES = 1 << 23
_CALIBRATION_IMAGES = 6000
_CLIPS = np.geomspace(1.15, 0.3, 16)
# Weight steps are picked so that each rescale is one of these times a power of two. That costs no accuracy,
# and a requantiser then needs one adder where it would need a DSP.
_MULTIPLIERS = range(5, 11)
# A finer accumulator than this, relative to the output's step, adds width and no accuracy.
_SMALLEST_RESCALE = 2.0**-16
_LARGEST_BIAS = 2.0**29

Floats = NDArray[np.floating]


def quantise(network: FloatNetwork, calibration: Images, widths: Widths = C8F4) -> Network:
    """`calibration` sets each activation's range and guides the rounding; its first few thousand images are used."""
    graph = network.graph
    count = max(16, _CALIBRATION_VALUES // max(shape.size for shape in graph.shapes.values()))
    moments = {layer.name: InputMoments(graph, layer) for layer in graph.weighted()}
    activations = {}
    for start in range(0, min(len(calibration), _CALIBRATION_IMAGES), count):
        batch = float_trace(network, calibration[start : start + count])
        activations = activations or batch
        for layer in graph.weighted():
            moments[layer.name].add(batch[layer.inputs[0]])
    steps, parameters = {INPUT: 1.0}, {}
    for layer in graph.layers:
        input_step = steps[layer.inputs[0]]
        if isinstance(layer, MaxPool):
            steps[layer.name] = input_step
            continue
        floats, values = network.parameters[layer.name], activations[layer.name].numpy()
        if not np.isfinite(values).all():
            raise BadInput(f"{layer.name}: the float network gives values that are not finite; train it again")
        bits = widths.of(layer)
        if layer.name == graph.output:
            output_bits = SCORE_BITS - layer.relu
            output_step = max(input_step * abs(floats.weights).max() / 2**bits, abs(floats.bias).max() / _LARGEST_BIAS)
        else:
            output_bits, output_step = ACTIVATION_BITS, _activation_step(values, signed=not layer.relu)
        steps[layer.name] = float(output_step) or 1.0
        parameters[layer.name] = _round(floats, moments[layer.name], input_step, steps[layer.name], bits, output_bits)
    return Network(graph, parameters)


def _round(
    floats: FloatParameters, moments: InputMoments, input_step: float, output_step: float, bits: int, output_bits: int
) -> Parameters:
    levels = Interval.of_width(bits, signed=True)
    # In these units, a channel's weight step is its rescale.
    rows = floats.weights.reshape(len(floats.bias), -1) * np.float32(input_step / output_step)
    bias = floats.bias.astype(np.float64) / output_step
    finest = np.maximum(_SMALLEST_RESCALE, abs(bias) / _LARGEST_BIAS)
    multipliers, shifts = _nearest_rescales(np.maximum(_candidate_steps(rows, levels), finest))
    best = _least_error(rows, np.ldexp(multipliers, -shifts), levels), np.arange(len(rows))
    rescale = np.ldexp(multipliers[best], -shifts[best])
    weights, correction = moments.round(rows / rescale[:, None], levels)
    whole_bias = np.rint(bias / rescale + correction / input_step).astype(np.int64)
    multiplier = multipliers[best].astype(np.int64)
    return Parameters(weights.reshape(floats.weights.shape), whole_bias, multiplier, shifts[best], bits, output_bits)


def _nearest_rescales(wanted: Floats) -> tuple[Floats, Integers]:
    shifts = -np.floor(np.log2(wanted / _MULTIPLIERS[0])).astype(np.int64).clip(max=-1)
    return np.rint(np.ldexp(wanted, shifts)).clip(max=(1 << MULTIPLIER_BITS) - 1), shifts


def _activation_step(values: Floats, signed: bool) -> float:
    if not values.any():
        return 0.0
    row = values[values != 0][None]  # zeros are exact at any step, and after ReLU they are most of the values
    levels = Interval(-128, 127) if signed else Interval(-255, 255)
    steps = _candidate_steps(row, levels)
    return float(steps[_least_error(row, steps, levels)[0], 0])


def _candidate_steps(rows: Floats, levels: Interval) -> Floats:
    """Candidates by rows: from a step that clips nothing down to one that clips much."""
    return _CLIPS[:, None] * np.maximum(rows.max(axis=1) / levels.high, rows.min(axis=1) / levels.low)


def _least_error(rows: Floats, candidates: Floats, levels: Interval) -> Integers:
    steps = candidates.astype(rows.dtype)[..., None]
    return np.argmin([np.square(np.rint(rows / step).clip(*levels) * step - rows).sum(axis=1) for step in steps], 0)
