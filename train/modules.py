"""A graph as a torch module to train, and back to plain numbers with batch norm folded."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..core.graph import INPUT, Graph
from ..core.layers import Conv, Summing, Weighted
from ..core.network import Codes, FloatNetwork, FloatParameters
from .inference import batch_size, float_program, tensor_or_none
from .operations import LANES, Compute, Step, as_maps, multiply, run, steps, without_weights

PIXEL_SCALE = 1 / 255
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
    def measured(cls, network: FloatNetwork, images: Codes) -> "Start":
        program, moments = float_program(network), {}
        values = run(program, {INPUT: as_maps(images[: max(16, 4 * batch_size(network.graph))])})
        for step in program:
            if numbers := network.parameters.get(step.layer.name):
                sources = [values[name] for name in step.layer.inputs]
                sums = multiply(
                    network.graph, step, sources, torch.tensor(numbers.weights), tensor_or_none(numbers.pad)
                )
                spread, mean = torch.std_mean(sums, (0, 2, 3))
                moments[step.layer.name] = np.stack([mean.numpy() + numbers.bias, spread.numpy()])
        return cls(network, moments)


class Classifier(nn.Module):
    """Takes pixels as images, rows, columns, channels."""

    def __init__(self, graph: Graph, dropout: float, start: Start | None = None) -> None:
        from .lanes import LaneBlock

        super().__init__()
        self.graph, self.pixel_scale = graph, 1.0 if start else PIXEL_SCALE
        self.program: dict[Step, Compute] = {
            step: _Block(graph, step, dropout, start)
            if isinstance(step.layer, Summing)
            else partial(without_weights, step.layer)
            for step in steps(graph)
        }
        self.blocks = [block for block in self.program.values() if isinstance(block, _Block)]
        self.registered = nn.ModuleList(self.blocks)
        self.in_lanes = [(block, LaneBlock(graph, block.step)) for block in self._leading_convolutions()]

    def forward(self, pixels: Tensor) -> Tensor:
        # On several threads the library's convolutions win again.
        one_core = pixels.is_cpu and torch.get_num_threads() == 1
        if not (self.training and self.in_lanes and one_core and len(pixels) % LANES == 0):
            return run(self.program, {INPUT: as_maps(pixels * self.pixel_scale)})[self.graph.output].flatten(1)
        from .lanes import from_lanes, to_lanes

        maps, rest, name = to_lanes(pixels).mul_(self.pixel_scale), dict(self.program), INPUT
        for block, compute in self.in_lanes:
            maps, name = compute(maps, block.masked(), block.gain.abs(), block.bias, *block.norm()), block.step.result
            del rest[block.step]
        return run(rest, {name: from_lanes(maps, self.graph.shapes[name])})[self.graph.output].flatten(1)

    def mixing_kernels(self) -> list[nn.Parameter]:
        return [block.weights for block in self.blocks if isinstance(block.layer, Conv) and not block.layer.depthwise]

    def fold(self) -> FloatNetwork:
        return FloatNetwork(self.graph, {block.layer.name: block.fold(self.pixel_scale) for block in self.blocks})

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

    def __init__(self, graph: Graph, step: Step, dropout: float, start: Start | None) -> None:
        super().__init__()
        layer = step.layer
        assert isinstance(layer, Summing)
        self.graph, self.step, self.layer, self.batches = graph, step, layer, 0
        learns, is_last = isinstance(layer, Weighted), layer.name == graph.output
        self.dropout, self.is_normalised = dropout * is_last, learns and not is_last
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
    def fold(self, pixel_scale: float) -> FloatParameters:
        weights, bias = self.masked(), self.bias
        if self.is_normalised:
            scale = self.gain.abs() / (self.variance + _EPSILON).sqrt()
            weights, bias = weights * scale[:, None, None, None], bias - self.mean * scale
        if self.layer.inputs == (INPUT,):
            weights = weights * pixel_scale
        pad = None if self.pad is None else self.pad.cpu().numpy()
        return FloatParameters(weights.detach().cpu().numpy(), bias.detach().cpu().numpy(), pad)
