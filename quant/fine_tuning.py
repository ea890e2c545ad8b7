"""Trains an integer network through its own rounding and its approximate products, with the float one as teacher."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..core.graph import INPUT
from ..core.layers import Weighted
from ..core.mac import EXACT
from ..core.network import FloatNetwork, Interval, Network, Parameters
from ..core.system.progress import Progress
from ..data.dataset import Dataset
from ..train.inference import as_teacher, float_scores
from ..train.loop import Recipe, optimise
from ..train.operations import as_maps, run
from .integer_steps import SummingStep, integer_program, rounded

_LEARNING_RATE = 3e-3  # of a weight's whole range
_BIAS_UNIT = 0.25  # of an activation's range: what a bias moves by where a weight moves by its whole range


def fine_tune(
    model: "TrainableIntegers", floats: FloatNetwork, dataset: Dataset, recipe: Recipe, seed: int, progress: Progress
) -> dict[str, Parameters]:
    """Weights and biases change; widths, multipliers and rescales stay."""
    # Other smoothing than the float network had would only rescale its scores.
    smoothing = dataset.task.smoothing_of(float_scores(floats, dataset.train.inputs[:512]))
    recipe = replace(recipe, batch=64, learning_rate=_LEARNING_RATE, weight_decay=0, label_smoothing=smoothing)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        optimise(model, dataset, recipe, lambda done: progress("Fine-tuning", done), as_teacher(floats))
    return {name: layer.result() for name, layer in model.layers.items()}


class TrainableIntegers(nn.Module):
    """The layers ahead of the first that loses anything stay as they are, which saves their backward pass."""

    def __init__(self, network: Network, score_step: float, every_layer: bool = False) -> None:
        super().__init__()
        self.output, self.score_step, self.program = network.graph.output, score_step, integer_program(network)
        self.codes_per_unit, self.codes = network.encoding.codes_per_unit, network.ranges[INPUT]
        self.layers: dict[str, _Layer] = {}
        for step, compute in self.program.items():
            if isinstance(step.layer, Weighted) and isinstance(compute, SummingStep):
                numbers = compute.numbers
                lossy = (
                    min(numbers.weight_bits, numbers.output_bits, numbers.bias_bits or 8) < 8 or numbers.mac != EXACT
                )
                if every_layer or self.layers or lossy or step.layer.name == self.output:
                    self.program[step] = self.layers[step.layer.name] = _Layer(compute)
        self.registered = nn.ModuleList(self.layers.values())

    def forward(self, inputs: Tensor) -> Tensor:
        codes = (as_maps(inputs) * self.codes_per_unit).round_().clamp_(*self.codes)
        return run(self.program, {INPUT: codes})[self.output].flatten(1) * self.score_step


class _Layer(nn.Module):
    def __init__(self, step: SummingStep) -> None:
        super().__init__()
        self.step, self.numbers = step, step.numbers
        self.mask = torch.tensor(step.graph.taps(step.step.layer))[..., None].float()
        self.weight_unit = 1 << self.numbers.weight_bits - 1
        self.bias_unit = _BIAS_UNIT * min(step.outputs.high + 1, 256) / step.rescale.clamp(min=2**-20)
        # A binary weight starts near enough to zero that a short training can flip it.
        start = step.weights * (0.1 if self.numbers.weight_bits == 1 else 1)
        self.weights, self.bias = nn.Parameter(start / self.weight_unit), nn.Parameter(step.bias / self.bias_unit)

    def forward(self, sources: Sequence[Tensor]) -> Tensor:
        return self.step.using(sources, self._whole_weights(), self._bias())

    def result(self) -> Parameters:
        weights, bias = (values.detach().round().long().numpy() for values in (self._whole_weights(), self._bias()))
        return replace(self.numbers, weights=weights, bias=bias)

    def _whole_weights(self) -> Tensor:
        low, high = Interval.of_weights(self.numbers.weight_bits)
        self.weights.data.clamp_((low - 0.49) / self.weight_unit, (high + 0.49) / self.weight_unit)
        return _levels(self.weights * self.weight_unit, self.numbers.weight_bits) * self.mask

    def _bias(self) -> Tensor:
        bias, bits, unit = self.bias * self.bias_unit, self.numbers.bias_bits, 1 << self.numbers.bias_shift
        if not bits:
            return bias
        bias = bias / unit
        return _levels(bias + (bias.clamp(*Interval.of_weights(bits)) - bias).detach(), bits) * unit


def _levels(values: Tensor, bits: int) -> Tensor:
    return values - values.detach() + torch.where(values < 0, -1.0, 1.0) if bits == 1 else rounded(values)
