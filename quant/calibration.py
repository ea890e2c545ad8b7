"""Float to integer, one layer after the other: each is fitted to the integers that it will really get."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..core.encoding import PIXELS, Encoding, Scaled
from ..core.errors import BadInput
from ..core.graph import INPUT, Graph
from ..core.layers import Lookup, MaxPool, Summing, Weighted
from ..core.network import SCORE_BITS, FloatNetwork, Interval, Network, require_shape, table_range
from ..core.system.progress import Progress, silent
from ..train.inference import batch_size, float_program
from ..train.operations import Compute, Step, as_maps, steps
from .activations import Scale, choose_scale, lookup_table, output_bits
from .integer_steps import SummingStep, TableStep
from .layer import LARGEST_BIAS, LayerQuantiser, Method, Rounded
from .moments import WIDEST_GROUP
from .widths import C8F4, Widths

_MOST_ZEROS = 0.3
_FEWEST_IMAGES = 2000
_ROWS_PER_OPERAND = 4
_STORED_VALUES = 1 << 27
_RANGE_VALUES = 1 << 24


@dataclass(frozen=True, eq=False)
class Calibrated:
    network: Network
    quantisers: dict[str, LayerQuantiser]
    rounded: dict[str, Rounded]
    score_step: float
    """What one step of an integer score is in the float network."""


def quantise(network: FloatNetwork, calibration: Scaled, widths: Widths = C8F4) -> Network:
    """For a classifier of pixels. The first few thousand images set each activation's range and guide the rounding."""
    return calibrate(network, calibration, widths, Method(), shifts_together=True).network


def calibrate(
    floats: FloatNetwork,
    inputs: Scaled,
    widths: Widths,
    method: Method,
    progress: Progress = silent,
    *,
    encoding: Encoding = PIXELS,
    shifts_together: bool = False,
) -> Calibrated:
    graph, program = floats.graph, float_program(floats)
    require_shape(graph, inputs)
    widths.require_layers(graph)
    scales = {
        INPUT: Scale(
            np.full(graph.input_shape.channels, 1 / encoding.codes_per_unit), Interval.of_width(encoding.bits, False)
        )
    }
    # Each map in the float network, in units of its steps, and in the integer network.
    maps = {INPUT: _input_maps(inputs[: _image_count(graph)], encoding)}
    quantisers, rounded, tables, size = {}, {}, {}, batch_size(graph)
    for index, (step, in_float) in enumerate(program.items()):
        progress("Quantising", index / len(program))
        layer, sources = step.layer, [scales[name] for name in step.layer.inputs]
        references, integers = zip(*(maps[name] for name in layer.inputs), strict=True)
        in_steps = partial(_from_steps, in_float, sources)
        if isinstance(layer, MaxPool):
            scale, compute = sources[0], in_float
        elif isinstance(layer, Lookup):
            tables[layer.name], unit = lookup_table(layer, sources[0], output_bits(graph, layer.name, widths))
            scale = Scale(np.full_like(sources[0].steps, unit), table_range(tables[layer.name]))
            compute = TableStep(tables[layer.name], sources[0].levels)
        else:
            sample = _in_batches(
                in_steps,
                [each[: max(16, _RANGE_VALUES // graph.shapes[step.result].size)] for each in references],
                size,
            )
            scale = _scale(floats, layer, sources, sample, widths, method)
            shifts = shifts_together and layer.name == graph.output
            quantiser = LayerQuantiser(graph, layer, floats.parameters[layer.name], sources, scale, method, shifts)
            quantiser.observe(references[0], integers[0])
            bits = (widths.of(layer), widths.of_bias(layer)) if isinstance(layer, Weighted) else (8, None)
            if bits[0] < fewest_bits(floats, layer):
                raise BadInput(
                    f"{layer.name} depends on weights of 0, which 1 bit lacks; add ,{layer.name}=2 to --bits"
                )
            quantisers[layer.name], rounded[layer.name] = quantiser, quantiser.round(*bits)
            compute = SummingStep(graph, step, rounded[layer.name].parameters)
        scales[step.result] = scale
        if layer.name != graph.output:
            unit = _channels(scale)
            maps[step.result] = _in_batches(in_steps, references, size, unit), _in_batches(compute, integers, size, 1)
        maps = {name: pair for name, pair in maps.items() if _is_read(name, list(program)[index + 1 :])}
    network = Network(graph, {name: each.parameters for name, each in rounded.items()}, tables, encoding)
    return Calibrated(network, quantisers, rounded, float(scales[graph.output].steps[0]))


def _input_maps(inputs: Scaled, encoding: Encoding) -> tuple[Tensor, Tensor]:
    if inputs.dtype == np.uint8:
        pixels = torch.tensor(inputs).permute(0, 3, 1, 2)
        return pixels, pixels
    return as_maps(inputs) * encoding.codes_per_unit, as_maps(encoding.rounded(inputs))


def fewest_bits(floats: FloatNetwork, layer: Summing) -> int:
    """An imported layer may use zeros for a dilation, for groups, or to pass channels on."""
    present = floats.parameters[layer.name].weights[floats.graph.taps(layer)]
    return 2 if (present == 0).mean() > _MOST_ZEROS else 1


def _scale(
    floats: FloatNetwork, layer: Summing, inputs: list[Scale], sample: Tensor, widths: Widths, method: Method
) -> Scale:
    if not torch.isfinite(sample).all():
        raise BadInput(f"{layer.name}: the float network gives values that are not finite; train it again")
    if layer.name != floats.graph.output or not isinstance(layer, Weighted):
        return choose_scale(floats, layer, sample, widths, method.per_channel)
    numbers = floats.parameters[layer.name]
    step = max(
        abs(numbers.weights * inputs[0].steps).max() / 2 ** widths.of(layer), abs(numbers.bias).max() / LARGEST_BIAS
    )
    return Scale(np.full(len(numbers.bias), step or 1.0), Interval.of_width(SCORE_BITS - layer.relu, not layer.relu))


def _image_count(graph: Graph) -> int:
    """Enough for the widest layer's moments, as far as memory allows."""
    operands = (
        min(WIDEST_GROUP, math.prod(graph.weight_shape(layer)[1:])) / graph.shapes[layer.name].pixels
        for layer in graph.weighted()
    )
    largest = max(graph.shapes[step.result].size for step in steps(graph))
    return max(16, min(max(_FEWEST_IMAGES, int(_ROWS_PER_OPERAND * max(operands))), _STORED_VALUES // largest))


def _is_read(name: str, later: list[Step]) -> bool:
    return any(name in step.layer.inputs for step in later)


def _channels(scale: Scale) -> Tensor:
    return torch.tensor(scale.steps).float()[:, None, None]


def _from_steps(compute: Compute, inputs: list[Scale], sources: Sequence[Tensor]) -> Tensor:
    return compute([source * _channels(scale) for source, scale in zip(sources, inputs, strict=True)])


def _in_batches(compute: Compute, sources: Sequence[Tensor], size: int, unit: Tensor | float | None = None) -> Tensor:
    """With a `unit`, the result is in those, and half precision is enough for it."""
    result = torch.empty(0)
    for start in range(0, len(sources[0]), size):
        values = compute([source[start : start + size].float() for source in sources])
        if not start:
            shape, dtype = (len(sources[0]), *values.shape[1:]), torch.float32 if unit is None else torch.float16
            result = torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)
        result[start : start + size] = values if unit is None else (values / unit).clamp_(-6e4, 6e4)
    return result
