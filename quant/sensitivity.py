"""Which errors in a layer's outputs reach the scores, from the float network's gradients."""

from collections.abc import Collection

import torch
from torch import Tensor

from ..core.encoding import Scaled
from ..core.graph import INPUT
from ..core.layers import Dense
from ..core.network import FloatNetwork
from ..train.inference import batch_size, float_program
from ..train.operations import as_maps, run

_SAMPLES = 1000
_TEMPERATURE = 2  # a trained classifier is so sure of its training samples that only a few of them would count


@torch.enable_grad()
def output_hessians(
    floats: FloatNetwork, inputs: Scaled, layers: Collection[Dense], is_softmax: bool
) -> dict[str, Tensor]:
    """For each layer, units by units: the Gauss-Newton matrix of the divergence over its sums, up to a factor.

    Each sample gives the gradient along one random direction, whose covariance is the divergence's own curvature.
    """
    graph = floats.graph
    program = float_program(floats)
    results = {step.result: layer for step in program for layer in layers if step.layer == layer}
    hessians = {layer.name: torch.zeros(layer.units, layer.units) for layer in layers}
    generator = torch.Generator().manual_seed(0)
    for batch in as_maps(inputs[:_SAMPLES]).split(batch_size(graph)):
        values = run(program, {INPUT: batch.requires_grad_()})
        scores = values[graph.output]
        direction = torch.randn(scores.shape, generator=generator)
        if is_softmax:
            shares = (scores.detach() / _TEMPERATURE).softmax(1)
            direction *= shares.sqrt()
            direction -= shares * direction.sum(1, keepdim=True)
        gradients = torch.autograd.grad(scores, [values[name] for name in results], direction)
        for (name, layer), gradient in zip(results.items(), gradients, strict=True):
            rows = (gradient * (values[name] > 0) if layer.relu else gradient).flatten(1)
            hessians[layer.name].addmm_(rows.T, rows)
    return hessians
