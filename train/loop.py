"""The one training loop: AdamW, one cycle, label smoothing, small shifts."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.graph import Graph
from ..core.network import FloatNetwork
from .dataset import Dataset
from .modules import Classifier

_WARM_UP = 0.15
_UNSHIFTED_FROM = 0.85  # the last steps see images as the test will, which also settles batch norm
_MIN_STEPS_PER_EPOCH = 32
_TEMPERATURE = 2


@dataclass(frozen=True)
class Recipe:
    """The schedule ends with `epochs` or `seconds`, whichever comes first."""

    epochs: float
    seconds: float = math.inf
    augment: bool = True
    batch: int = 128
    learning_rate: float = 1.5e-2
    weight_decay: float = 0.15
    dropout: float = 0.05
    label_smoothing: float = 0.1


@dataclass(frozen=True)
class Trained:
    network: FloatNetwork
    epochs: float


Report = Callable[[float], None]
"""Gets the share that is done after each step."""


def fit(graph: Graph, dataset: Dataset, recipe: Recipe, *, seed: int, report: Report = lambda done: None) -> Trained:
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = Classifier(graph, recipe.dropout)
        epochs = optimise(model, dataset, recipe, report)
    return Trained(model.fold(), epochs)


def optimise(
    model: nn.Module,
    dataset: Dataset,
    recipe: Recipe,
    report: Report,
    teacher: Callable[[Tensor], Tensor] | None = None,
) -> float:
    """Trains any module from pixels to scores, on torch's current random state. Returns the epochs that it ran.

    A teacher's scores count beside the labels.
    """
    images, labels = map(torch.from_numpy, dataset.train)
    batch = min(recipe.batch, max(2, len(labels) // _MIN_STEPS_PER_EPOCH))
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    batches, seen, done, started = _batches(len(labels), batch), 0, 0.0, time.monotonic()
    while done < 1:
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * _one_cycle(done)
        indices = next(batches)
        pixels = images[indices]
        if recipe.augment and done < _UNSHIFTED_FROM:
            pixels = _augment(pixels, dataset.mirror_keeps_label)
        scores = model(pixels)
        loss = functional.cross_entropy(scores, labels[indices], label_smoothing=recipe.label_smoothing)
        if teacher:
            taught = functional.cross_entropy(scores / _TEMPERATURE, (teacher(pixels) / _TEMPERATURE).softmax(1))
            loss = loss * dataset.labelled + _TEMPERATURE * taught
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        seen += batch
        done = max(seen / (recipe.epochs * len(labels)), (time.monotonic() - started) / recipe.seconds)
        report(min(done, 1))
    return seen / len(labels)


def _batches(count: int, size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(count)[: count - count % size].split(size)


def _one_cycle(done: float) -> float:
    return 0.05 + 0.95 * done / _WARM_UP if done < _WARM_UP else (1 - done) / (1 - _WARM_UP)


def _augment(pixels: Tensor, mirror: bool) -> Tensor:
    count, height, width, _ = pixels.shape
    if mirror:
        pixels = torch.where(torch.rand(count, 1, 1, 1) < 0.5, pixels, pixels.flip(2))
    down, across = height // 16, width // 16
    crops = functional.pad(pixels, (0, 0, across, across, down, down)).unfold(1, height, 1).unfold(2, width, 1)
    rows, columns = torch.randint(2 * down + 1, (count,)), torch.randint(2 * across + 1, (count,))
    return crops.permute(0, 1, 2, 4, 5, 3)[torch.arange(count), rows, columns].contiguous()


def default_epochs(training_images: int) -> int:
    """About a million images in all."""
    return min(100, max(10, round(1e6 / training_images)))
