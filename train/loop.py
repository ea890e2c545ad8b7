"""The one training loop: AdamW or Muon, one cycle, label smoothing, small shifts."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..core.errors import BadInput, CheckFailed
from ..core.graph import Graph
from ..core.network import FloatNetwork
from ..data.dataset import Dataset
from .binning import BinnedNet, is_binned
from .modules import Regularisers, Start, TrainableNet
from .muon import Muon
from .operations import LANES
from .replay import Replayed
from .standardising import Standardiser

MAX_WEIGHTS = 200_000_000
_WARM_UP = 0.15
_UNSHIFTED_FROM = 0.85  # the last steps see images as the test will, which also settles batch norm
_MIN_STEPS_PER_EPOCH = 32
_SHIFTS_PER_BATCH = 8
_SMALLEST_BATCH_OF_VALUES = 64


class Diverged(CheckFailed):
    """The loss is no longer a number."""


def one_cycle(done: float) -> float:
    return 0.05 + 0.95 * done / _WARM_UP if done < _WARM_UP else (1 - done) / (1 - _WARM_UP)


@dataclass(frozen=True)
class Recipe:
    """The schedule ends with `epochs` or `seconds`, whichever comes first."""

    epochs: float
    seconds: float = math.inf
    augment: bool = True
    mirror: bool = False
    """Whether to mirror data that is not known to allow it."""
    batch: int = 128
    learning_rate: float = 1.5e-2
    schedule: Callable[[float], float] = one_cycle
    """From the share that is done to a factor on the learning rate."""
    muon: bool = False
    """For the convolutions that mix channels; all else has AdamW."""
    weight_decay: float = 0.15
    dropout: float = 0.05
    label_smoothing: float = 0.1
    temperature: float = 2
    teacher_weight: float = 2
    """The weight of the divergence from a teacher, where the labels' loss has the weight 1."""


@dataclass(frozen=True)
class Trained:
    network: FloatNetwork
    epochs: float


Report = Callable[[float], None]
"""Gets the share that is done after each step."""
Teacher = Callable[[Tensor, Tensor], Tensor]
"""From a batch's inputs, and their places in the training split, to scores."""


def training_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def fit(
    graph: Graph,
    dataset: Dataset,
    recipe: Recipe,
    *,
    seed: int,
    report: Report = lambda done: None,
    start: Start | None = None,
    teacher: Teacher | None = None,
) -> Trained:
    if (count := sum(math.prod(graph.weight_shape(layer)) for layer in graph.weighted())) > MAX_WEIGHTS:
        raise BadInput(
            f"for images of {graph.input_shape} this net has {count:,} weights, and {MAX_WEIGHTS:,} can be trained; "
            "shrink the images, or search without --net"
        )
    device = training_device()
    # TF32 would train a slightly different function from the one that is then quantised.
    exactly = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.random.fork_rng([device] * (device.type == "cuda")), exactly:
        torch.manual_seed(seed)
        model = _trainable(graph, dataset, recipe, start).to(device)
        epochs = optimise(model, dataset, recipe, report, teacher, model.mixing_kernels() if recipe.muon else ())
    return Trained(model.fold(), epochs)


def _trainable(graph: Graph, dataset: Dataset, recipe: Recipe, start: Start | None) -> TrainableNet | BinnedNet:
    # The noise that regularises a classifier is all error to a net that fits values.
    regularisers = Regularisers(dense_batch_norm=False) if dataset.task.fits_values else Regularisers(recipe.dropout)
    if is_binned(graph) and not start:
        return BinnedNet(graph, dataset.train.inputs, regularisers)
    return TrainableNet(graph, regularisers, start, Standardiser.fitted(dataset))


def optimise(
    model: nn.Module,
    dataset: Dataset,
    recipe: Recipe,
    report: Report,
    teacher: Teacher | None = None,
    for_muon: Sequence[Tensor] = (),
) -> float:
    """Trains any module from inputs to scores, on torch's current random state. Returns the epochs that it ran.

    A teacher's scores count beside the labels.
    """
    device = next(model.parameters()).device
    task, count = dataset.task, len(dataset.train.targets)
    inputs = torch.as_tensor(dataset.train.inputs, device=device)
    outside = torch.as_tensor(Standardiser.fitted(dataset).centre, device=device).to(inputs.dtype)
    batch = _batch_size(recipe, dataset)
    mirror = recipe.mirror or dataset.mirror_keeps_label
    shifts = recipe.augment and not task.fits_values  # where something is, may be the very value to predict
    rate = torch.zeros((), device=device)
    step = _learning_step(model, recipe, rate, dataset, teacher, for_muon)
    step = Replayed(step) if device.type == "cuda" else step
    batches = _batches(count, batch, task.sample_weights(dataset.train.targets), device)
    started = time.monotonic()
    seen, done = 0, 0.0
    while done < 1:
        rate.fill_(recipe.learning_rate * recipe.schedule(done))
        places = next(batches)
        drawn = inputs.index_select(0, places)
        if shifts and done < _UNSHIFTED_FROM:
            drawn = _augment(drawn, mirror, outside)
        loss = step(drawn, places)
        seen += batch
        done = max(seen / (recipe.epochs * count), (time.monotonic() - started) / recipe.seconds)
        # Reading the loss makes a GPU wait, so not at every step.
        if (done >= 1 or seen // batch % 64 == 0) and not loss.isfinite():
            raise Diverged("training diverged; try another --seed")
        report(min(done, 1))
    return seen / count


def _learning_step(
    model: nn.Module,
    recipe: Recipe,
    rate: Tensor,
    dataset: Dataset,
    teacher: Teacher | None,
    for_muon: Sequence[Tensor],
) -> Callable[[Tensor, Tensor], Tensor]:
    """From a batch's inputs and places to its loss. `rate` is a tensor so that a recorded step follows it."""
    task = dataset.task
    targets = torch.as_tensor(task.training_targets(dataset.train.targets), device=rate.device)
    rest = [p for p in model.parameters() if p.requires_grad and not any(p is other for other in for_muon)]
    groups = [
        {"params": [p for p in rest if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in rest if p.ndim == 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)
    muon = Muon(for_muon, recipe.weight_decay)

    def step(inputs: Tensor, places: Tensor) -> Tensor:
        scores = model(inputs)
        loss = task.loss(scores, targets[places], recipe.label_smoothing)
        if teacher:
            divergence = task.divergence(scores, teacher(inputs, places), recipe.temperature)
            loss = loss * dataset.labelled + recipe.teacher_weight * divergence
        loss.backward()
        for group in adam.param_groups:  # torch insists on it while recording, and warns of it before
            group["capturable"] = inputs.is_cuda and torch.cuda.is_current_stream_capturing()
        adam.step()
        adam.zero_grad()
        muon.step(rate)
        return loss.detach()

    return step


def _batch_size(recipe: Recipe, dataset: Dataset) -> int:
    count = len(dataset.train.targets)
    fewest = _SMALLEST_BATCH_OF_VALUES if dataset.task.fits_values else 2
    size = min(recipe.batch, max(fewest, count // _MIN_STEPS_PER_EPOCH), count)
    return max(LANES, size - size % LANES) if dataset.shape.pixels > 1 and count >= 2 * LANES else size


def _batches(count: int, size: int, weights: NDArray[np.float64] | None, device: torch.device) -> Iterator[Tensor]:
    """Each batch's places in the training split. With `weights`, samples are drawn in those proportions."""
    drawn = count - count % size
    while True:
        order = torch.randperm(count)[:drawn] if weights is None else _drawn_by(weights, drawn)
        yield from order.to(device).split(size)


def _drawn_by(weights: NDArray[np.float64], count: int) -> Tensor:
    """Evenly spaced draws along the summed weights repeat and miss fewer samples than independent ones do."""
    ends = torch.tensor(weights).cumsum(0)
    places = (torch.arange(count) + torch.rand(1, dtype=ends.dtype)) * (ends[-1] / count)
    return torch.searchsorted(ends, places).clamp_(max=len(ends) - 1)[torch.randperm(count)]


def _augment(inputs: Tensor, mirror: bool, outside: Tensor) -> Tensor:
    """A batch is in random order, so its images can share a few shifts and half of them be the mirrored ones."""
    count, height, width, _ = inputs.shape
    if mirror:
        inputs = torch.cat([inputs[: count // 2].flip(2), inputs[count // 2 :]])
    down, across = height // 16, width // 16
    if not down and not across:
        return inputs
    padded = outside.repeat(count, height + 2 * down, width + 2 * across, 1)
    padded[:, down : down + height, across : across + width] = inputs
    parts = padded.chunk(_SHIFTS_PER_BATCH)
    rows, columns = (torch.randint(2 * reach + 1, (len(parts),)).tolist() for reach in (down, across))
    crops = zip(parts, rows, columns, strict=True)
    return torch.cat([part[:, row : row + height, column : column + width] for part, row, column in crops])


def default_epochs(training_samples: int) -> int:
    """About a million images in all."""
    return min(100, max(10, round(1e6 / training_samples)))
