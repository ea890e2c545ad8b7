"""One layer's integers, at any width."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.graph import Graph
from ..core.layers import AveragePool, Summing, Weighted
from ..core.network import FloatParameters, Interval, Parameters
from .activations import Scale
from .moments import Moments
from .rescales import as_fraction, covering_steps, least_error_steps, on_grid
from .rounding import Floats, descend, nearest, round_in_turn, shifted_for_softmax

# A finer accumulator than this, relative to the output's step, adds width and no accuracy.
_SMALLEST_RESCALE = 2.0**-16
LARGEST_BIAS = 2.0**29
_AVERAGE_MULTIPLIER = 512
_DAMPING = 0.01
_SAMPLE_DAMPING = 0.1  # more where the operands are many beside the samples
_SWEEPS = 3
_STEP_TRIALS = (
    0.8,
    1,
    1.25,
    1.6,
    2,
)  # of plain rounding's best step: clipping is an error that is harder to make up for


@dataclass(frozen=True)
class Method:
    """The parts of the default, which can be left out to see what each adds."""

    per_channel: bool = True
    correct_bias: bool = True
    compensate: bool = True


LINEAR = Method(per_channel=False, correct_bias=False, compensate=False)


class Rounded(NamedTuple):
    parameters: Parameters
    weights: Floats
    """Fractional weights whose nearest levels are those of `parameters`."""
    bias: Floats
    """Likewise, before its shift."""


class LayerQuantiser:
    """Works in units where the operands and the outputs are the integers; a channel's weight step is its rescale."""

    def __init__(
        self,
        graph: Graph,
        layer: Summing,
        floats: FloatParameters,
        inputs: list[Scale],
        output: Scale,
        method: Method,
        shifts_together: bool = False,
    ) -> None:
        """`shifts_together` says that the outputs are scores of which only the differences count."""
        self.shifts_together = shifts_together
        self.graph, self.layer, self.output, self.method = graph, layer, output, method
        steps = (
            np.stack([scale.steps for scale in inputs], axis=1)[:, None, :, None]
            if layer.depthwise
            else inputs[0].steps
        )
        self.rows = (floats.weights * (steps / output.steps[:, None, None, None]).astype(np.float32)).reshape(
            len(floats.bias), -1
        )
        self.bias = floats.bias / output.steps
        self.pad = None if floats.pad is None else (floats.pad / inputs[0].steps).clip(*inputs[0].levels)
        self.masks = np.repeat(graph.taps(layer).reshape(len(self.rows), -1), floats.weights.shape[3], axis=1)
        self.moments: Moments | None = None

    def observe(self, floats: Tensor, integers: Tensor) -> None:
        if isinstance(self.layer, Weighted) and self.method.correct_bias:
            pad = None if self.pad is None else torch.tensor(self.pad).float()
            self.moments = Moments(self.graph, self.layer, self._batched(self.rows), (floats, integers), pad)

    def round(self, bits: int, bias_bits: int | None) -> Rounded:
        finest = np.maximum(_SMALLEST_RESCALE, abs(self.bias) / LARGEST_BIAS)
        if isinstance(self.layer, AveragePool):
            rescale = np.maximum(self.rows[:, 0], finest)
            return self._finish(np.ones_like(self.rows), as_fraction(rescale, _AVERAGE_MULTIPLIER), 1, None)
        if self.method.per_channel:
            steps = least_error_steps(self.rows, bits, finest)
        else:
            widest = abs(self.rows[self.masks]).mean() if bits == 1 else 1.1 * covering_steps(self.rows, bits).max()
            steps = on_grid(np.full_like(finest, max(widest, finest.max())))
        if not self.moments or not self.method.compensate:
            return self._finish(self.rows / steps[:, None].astype(np.float32), as_fraction(steps), bits, bias_bits)
        if self._shifts(bits):
            problems = list(self._problems())
            trials = on_grid(np.maximum(np.outer(_STEP_TRIALS, steps), finest))
            steps = min(trials, key=lambda each: sum(shifted_for_softmax(p[2], p[4], each, bits)[1] for p in problems))
        elif bits <= 4:
            steps = self._best_steps(on_grid(np.maximum(np.outer(_STEP_TRIALS, steps), finest)), bits)
        first = self._finish(self._compensated(steps, bits), as_fraction(steps), bits, bias_bits)
        if bias_bits is None:
            return first
        # A narrow bias cannot follow the weights, so they are rounded again to follow it.
        weights = self._compensated(steps, bits, lacking=self.bias - first.parameters.bias * steps)
        return self._finish(weights, as_fraction(steps), bits, bias_bits, (first.bias, first.parameters.bias_shift))

    def bias_for(self, whole: Floats, steps: Floats) -> Floats:
        """The bias, in weight steps, that gives these weights the float network's mean sum."""
        if not self.moments:
            return self.bias / steps
        missing = self.moments.mean @ self._batched(self.rows - whole * steps[:, None].astype(np.float32))
        return (self.bias + (missing + self.moments.drift_mean).flatten().numpy()) / steps

    def _finish(
        self,
        weights: Floats,
        fraction: tuple[np.ndarray, np.ndarray],
        bits: int,
        bias_bits: int | None,
        fixed_bias: tuple[Floats, int] | None = None,
    ) -> Rounded:
        whole, steps = nearest(weights, bits) * self.masks, np.ldexp(fraction[0], -fraction[1])
        bias, shift = fixed_bias or _narrowed(self.bias_for(whole, steps), steps, bias_bits)
        parameters = Parameters(
            whole.reshape(self.graph.weight_shape(self.layer)),
            np.ldexp(nearest(bias, bias_bits) if bias_bits else np.rint(bias), shift),
            *fraction,
            bits,
            self.output.levels.bits,
            pad=None if self.pad is None else np.rint(self.pad),
            bias_bits=bias_bits,
            bias_shift=shift,
        )
        return Rounded(parameters, weights, bias)

    def _shifts(self, bits: int) -> bool:
        return self.shifts_together and not self.layer.relu and bits <= 4

    def _best_steps(self, trials: Floats, bits: int) -> Floats:
        errors = np.zeros_like(trials)
        for outputs, _, weights, _, factor in self._problems():
            steps = self._batched(trials[:, outputs].T)
            stacked = (weights[:, :, None] / steps[:, None]).flatten(2)
            found = round_in_turn(stacked, factor, bits)[1].reshape(steps.shape) * steps.square()
            errors[:, outputs] += self._unbatched(found).T
        return trials[errors.argmin(axis=0), np.arange(trials.shape[1])]

    def _compensated(self, steps: Floats, bits: int, lacking: Floats | None = None) -> Floats:
        liked = np.zeros_like(self.rows)
        for outputs, operands, weights, hessian, factor in self._problems(lacking):
            if self._shifts(bits):
                weights = shifted_for_softmax(weights, factor, steps, bits)[0]
            weights = weights / self._batched(steps[outputs, None])
            whole = round_in_turn(weights, factor, bits)[0]
            fractional = descend(weights, whole, hessian, bits, _SWEEPS)[1] if bits < 6 else whole
            liked[np.ix_(outputs, operands)] = self._unbatched(fractional)
        return liked

    def _problems(
        self, lacking: Floats | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Tensor, Tensor, Tensor]]:
        """For each kernel shape and group of operands: the weights that undo the drift, their hessian and its factor.

        `lacking` is what each bias falls short by, which the weights then supply from the operands' means.
        """
        moments = self.moments
        assert moments
        shapes: dict[bytes, list[int]] = {}
        for row, mask in enumerate(self.masks):
            shapes.setdefault(mask.tobytes(), []).append(row)
        drift = self._unbatched(moments.drift_covariance)
        if lacking is not None:
            lacking = lacking + moments.drift_mean.flatten().numpy()
            drift = drift + lacking[:, None] * moments.mean[:, 0].numpy()
        for outputs in map(np.array, shapes.values()):
            batches = outputs if self.layer.depthwise else slice(None)
            for group, covariance in zip(moments.groups, moments.covariances, strict=True):
                # Errors in the busiest operands come first, while most weights are still free to make up for them.
                order = covariance.diagonal(dim1=1, dim2=2).mean(0).argsort(descending=True, stable=True).numpy()
                order = order[self.masks[outputs[0], group][order]]
                if not len(order):
                    continue
                hessian, place = covariance[batches][:, order][:, :, order], np.ix_(outputs, order + group.start)
                diagonal = hessian.diagonal(dim1=1, dim2=2)
                diagonal += (_DAMPING + _SAMPLE_DAMPING * len(order) / moments.rows) * diagonal.mean(
                    1, keepdim=True
                ) + 0.1
                if lacking is not None:
                    mean = moments.mean[batches][..., order + group.start]
                    hessian += len(moments.groups) * mean.mT @ mean
                lower = torch.linalg.cholesky(hessian.flip(1, 2))
                undoing = torch.cholesky_solve(self._batched(drift[place]).flip(1), lower).flip(1)
                weights = self._batched(self.rows[place]) + undoing / len(moments.groups)
                yield outputs, order + group.start, weights, hessian, lower.flip(1, 2)

    def _batched(self, rows: Floats) -> Tensor:
        """From a row for each output to batches, operands, outputs."""
        values = torch.tensor(np.ascontiguousarray(rows), dtype=torch.float32)
        return values[..., None] if self.layer.depthwise else values.T[None].contiguous()

    def _unbatched(self, values: Tensor) -> Floats:
        return (values[..., 0] if self.layer.depthwise else values[0].T).numpy()


def _narrowed(bias: Floats, steps: Floats, bits: int | None) -> tuple[Floats, int]:
    """The biases in units of the shift that loses least."""
    if bits is None:
        return bias, 0

    def error(shift: int) -> float:
        return float(np.square((np.ldexp(nearest(np.ldexp(bias, -shift), bits), shift) - bias) * steps).sum())

    shift = min(range(30 - Interval.of_weights(bits).bits), key=error)
    return np.ldexp(bias, -shift), shift
