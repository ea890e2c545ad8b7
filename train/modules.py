"""A graph as a torch module to train, and back to plain numbers with batch norm folded."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..core.encoding import Scaled
from ..core.graph import INPUT, Graph
from ..core.layers import Conv, Summing, Weighted
from ..core.network import FloatNetwork, FloatParameters
from .inference import batch_size, float_program, tensor_or_none
from .operations import LANES, Compute, Step, as_maps, multiply, run, steps, without_weights
from .standardising import Standardiser

_EPSILON = 1e-5
_MOMENTUM = 0.1
SETTLED_BATCHES = 20
"""On a GPU all later steps are the same, so that they can be recorded."""
_FRESH_NORM = 3**-0.5  # of a kernel's weights, as they are drawn


class Start(NamedTuple):
    """A trained network to carry on from. Batch norm holds each layer's sums to `moments`, whatever was cut away."""

    network: FloatNetwork
    moments: Mapping[str, NDArray[np.float32]]
    """A row of means and a row of standard deviations."""

    @classmethod
    def measured(cls, network: FloatNetwork, inputs: Scaled) -> "Start":
        program, moments = float_program(network), {}
        values = run(program, {INPUT: as_maps(inputs[: max(16, 4 * batch_size(network.graph))])})
        for step in program:
            if numbers := network.parameters.get(step.layer.name):
                sources = [values[name] for name in step.layer.inputs]
                sums = multiply(
                    network.graph, step, sources, torch.tensor(numbers.weights), tensor_or_none(numbers.pad)
                )
                spread, mean = torch.std_mean(sums, (0, 2, 3))
                moments[step.layer.name] = np.stack([mean.numpy() + numbers.bias, spread.numpy()])
        return cls(network, moments)


class Regularisers(NamedTuple):
    dropout: float = 0
    """The share of the last layer's inputs that is dropped."""
    dense_batch_norm: bool = True
    """Convolutions always have batch norm, whose statistics are steadier for covering every pixel."""


class TrainableNet(nn.Module):
    """Takes scaled inputs as samples, rows, columns, channels, and gives scores."""

    centre: Tensor
    gain: Tensor

    def __init__(
        self,
        graph: Graph,
        regularisers: Regularisers,
        start: Start | None = None,
        standardiser: Standardiser | None = None,
    ) -> None:
        from .lanes import LaneBlock

        super().__init__()
        self.graph = graph
        channels = graph.input_shape.channels
        # A trained network has its own scaling inside it.
        self.standardiser = (
            Standardiser.uniform(channels, 1) if start else standardiser or Standardiser.uniform(channels)
        )
        for name, values in self.standardiser._asdict().items():
            self.register_buffer(name, torch.tensor(values))
        self.program: dict[Step, Compute] = {
            step: _Block(graph, step, regularisers, start)
            if isinstance(step.layer, Summing)
            else partial(without_weights, step.layer)
            for step in steps(graph)
        }
        self.blocks = [block for block in self.program.values() if isinstance(block, _Block)]
        self.registered = nn.ModuleList(self.blocks)
        self.in_lanes = [(block, LaneBlock(graph, block.step)) for block in self._leading_convolutions()]

    def forward(self, inputs: Tensor) -> Tensor:
        standard = inputs * self.gain if inputs.dtype == torch.uint8 else (inputs - self.centre).mul_(self.gain)
        # On several threads the library's convolutions win again.
        one_core = inputs.is_cpu and torch.get_num_threads() == 1
        if not (self.training and self.in_lanes and one_core and len(inputs) % LANES == 0):
            return run(self.program, {INPUT: as_maps(standard)})[self.graph.output].flatten(1)
        from .lanes import from_lanes, to_lanes

        maps, rest, name = to_lanes(standard), dict(self.program), INPUT
        for block, compute in self.in_lanes:
            maps, name = compute(maps, block.masked(), block.gain.abs(), block.bias, *block.norm()), block.step.result
            del rest[block.step]
        return run(rest, {name: from_lanes(maps, self.graph.shapes[name])})[self.graph.output].flatten(1)

    def mixing_kernels(self) -> list[nn.Parameter]:
        return [block.weights for block in self.blocks if isinstance(block.layer, Conv) and not block.layer.depthwise]

    def fold(self) -> FloatNetwork:
        return FloatNetwork(self.graph, {block.layer.name: block.fold(self.standardiser) for block in self.blocks})

    def _leading_convolutions(self) -> Iterator["_Block"]:
        previous = INPUT
        for block in self.blocks:
            layer, pool = block.layer, block.step.pool
            alone = isinstance(layer, Conv) and self.graph.readers(previous) == [layer]
            if not alone or block.pad is not None or (pool and not pool.tiles):
                return
            previous = block.step.result
            yield block


class _Block(nn.Module):
    """A layer, its pool, batch norm and ReLU, in that order. An add or an average learns nothing.

    The batch norm's gain stays positive, so it commutes with the pool and folds into the layer.
    """

    mask: Tensor | None
    pad: Tensor | None
    mean: Tensor
    variance: Tensor

    def __init__(self, graph: Graph, step: Step, regularisers: Regularisers, start: Start | None) -> None:
        super().__init__()
        layer = step.layer
        assert isinstance(layer, Summing)
        self.graph, self.step, self.layer, self.batches = graph, step, layer, 0
        learns, is_last = isinstance(layer, Weighted), layer.name == graph.output
        self.dropout = regularisers.dropout if is_last else 0
        self.is_normalised = learns and not is_last and (regularisers.dense_batch_norm or isinstance(layer, Conv))
        shape, mask = graph.weight_shape(layer), torch.tensor(graph.taps(layer))[..., None].float()
        if start is None:
            assert learns
            weights = (2 * torch.rand(shape) - 1) * mask / (mask.sum((1, 2, 3), keepdim=True) * shape[3]).sqrt()
            bias, gain, pad = torch.zeros(shape[0]), torch.ones(shape[0]), None
        else:
            numbers, (mean, gain) = start.network.parameters[layer.name], torch.tensor(start.moments[layer.name])
            weights, bias, pad = torch.tensor(numbers.weights), torch.tensor(numbers.bias), tensor_or_none(numbers.pad)
            if self.is_normalised:
                weights, bias = _FRESH_NORM * functional.normalize(weights.flatten(1)).reshape(shape), mean
        self.weights, self.bias = nn.Parameter(weights, learns), nn.Parameter(bias.clone(), learns)
        self.gain = nn.Parameter(gain.clone(), self.is_normalised)
        buffers = {"mask": None if mask.all() else mask, "pad": pad}
        for name, buffer in (buffers | {"mean": torch.zeros(shape[0]), "variance": torch.ones(shape[0])}).items():
            self.register_buffer(name, buffer)

    def masked(self) -> Tensor:
        return self.weights if self.mask is None else self.weights * self.mask

    def norm(self) -> tuple[Tensor, Tensor, float, float]:
        """The running mean and variance, the share that this batch has in them, and epsilon."""
        self.batches += self.training
        is_settled = self.mean.is_cuda and self.batches > SETTLED_BATCHES
        return self.mean, self.variance, max(_MOMENTUM, 0 if is_settled else max(1, self.batches) ** -0.5), _EPSILON

    def forward(self, sources: Sequence[Tensor]) -> Tensor:
        kept = [functional.dropout(sources[0], self.dropout, self.training)] if self.dropout else sources
        sums = multiply(self.graph, self.step, kept, self.masked(), self.pad)
        if self.is_normalised:
            mean, variance, *constants = self.norm()
            sums = functional.batch_norm(sums, mean, variance, self.gain.abs(), self.bias, self.training, *constants)
        else:
            sums = sums + self.bias[:, None, None]
        return sums.relu_() if self.layer.relu else sums

    @torch.no_grad()
    def fold(self, standardiser: Standardiser) -> FloatParameters:
        weights, bias = self.masked(), self.bias
        if self.is_normalised:
            scale = self.gain.abs() / (self.variance + _EPSILON).sqrt()
            weights, bias = weights * scale[:, None, None, None], bias - self.mean * scale
        pad = None if self.pad is None else self.pad.cpu().numpy()
        folded = FloatParameters(weights.detach().cpu().numpy(), bias.detach().cpu().numpy(), pad)
        return self._with_standardiser(folded, standardiser) if self.layer.inputs == (INPUT,) else folded

    def _with_standardiser(self, numbers: FloatParameters, standardiser: Standardiser) -> FloatParameters:
        centre, gain = (values[:, None, None, None] if self.layer.depthwise else values for values in standardiser)
        weights = numbers.weights * gain
        bias = numbers.bias - (weights * centre).sum(axis=(1, 2, 3), dtype=np.float64)
        pads_with_centre = any(self.graph.window(self.layer).padding) and standardiser.centre.any()
        return FloatParameters(weights, bias, standardiser.centre if pads_with_centre else numbers.pad)
