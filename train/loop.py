"""The one training loop: AdamW or Muon, one cycle, label smoothing, small shifts."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..core.errors import BadInput, CheckFailed
from ..core.graph import Graph
from ..core.network import FloatNetwork
from ..data.dataset import Dataset
from .batches import augmented, batch_indices, training_batch_size
from .binning import BinnedNet, is_binned
from .modules import Regularisers, Start, TrainableNet
from .muon import Muon
from .replay import Replayed
from .signal_batches import signal_variation
from .standardising import Standardiser

MAX_WEIGHTS = 200_000_000
_WARM_UP = 0.15  # the share of the steps over which the learning rate rises
_FIRST_RATE = 0.05  # of the highest
_UNSHIFTED_FROM = 0.85  # the last steps see samples as the test will, which also settles batch norm
_STEPS_BETWEEN_CHECKS = 64  # reading the loss makes a GPU wait
_USUAL_SAMPLES_SEEN = 1e6
_FEWEST_EPOCHS, _MOST_EPOCHS = 10, 100


class Diverged(CheckFailed):
    """The loss is no longer a number."""


def one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return _FIRST_RATE + (1 - _FIRST_RATE) * done / _WARM_UP
    return (1 - done) / (1 - _WARM_UP)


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
    """This gives a factor on the learning rate, from the share of the training that is done."""
    muon: bool = False
    """Whether Muon trains the convolutions that mix channels. All else has AdamW."""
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
"""It is given the share that is done after each step."""
Teacher = Callable[[Tensor, Tensor], Tensor]
"""It gives the scores to distil, from a batch's inputs and their places in the training split."""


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
    count = sum(math.prod(graph.weight_shape(layer)) for layer in graph.weighted())
    if count > MAX_WEIGHTS:
        raise BadInput(
            f"for inputs of {graph.input_shape} this net has {count:,} weights, and {MAX_WEIGHTS:,} can be trained; "
            "shrink the inputs, or search without --net"
        )
    device = training_device()
    # TF32 would train a slightly different function from the one that is then quantised.
    exactly = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.random.fork_rng([device] if device.type == "cuda" else []), exactly:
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
    count = len(dataset.train.targets)
    inputs = torch.as_tensor(dataset.train.inputs, device=device)
    standardiser = Standardiser.fitted(dataset)
    outside = torch.as_tensor(standardiser.centre, device=device).to(inputs.dtype)
    vary_signals = signal_variation(dataset, standardiser, device)
    batch = training_batch_size(recipe.batch, dataset)
    mirror = recipe.mirror or dataset.mirror_keeps_label
    # A position may be the very value to predict, so only a classifier's inputs are moved.
    augments = recipe.augment and not dataset.task.fits_values
    rate = torch.zeros((), device=device)
    step = _learning_step(model, recipe, rate, dataset, teacher, for_muon)
    step = Replayed(step) if device.type == "cuda" else step
    batches = batch_indices(dataset, batch, device)
    started = time.monotonic()
    seen = 0
    done = 0.0
    while done < 1:
        rate.fill_(recipe.learning_rate * recipe.schedule(done))
        places = next(batches)
        drawn = inputs.index_select(0, places)
        if augments and done < _UNSHIFTED_FROM:
            drawn = vary_signals(drawn) if vary_signals else augmented(drawn, mirror, outside)
        loss = step(drawn, places)
        seen += batch
        done = max(seen / (recipe.epochs * count), (time.monotonic() - started) / recipe.seconds)
        if (done >= 1 or seen // batch % _STEPS_BETWEEN_CHECKS == 0) and not loss.isfinite():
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
    """Gives a function that learns from one batch and returns its loss.

    `rate` is a tensor so that a recorded step follows it.
    """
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
            # Without labels the targets are only the teacher's own answers.
            loss = recipe.teacher_weight * divergence + (loss if dataset.labelled else 0)
        loss.backward()
        for group in adam.param_groups:  # torch insists on it while recording, and warns of it before
            group["capturable"] = inputs.is_cuda and torch.cuda.is_current_stream_capturing()
        adam.step()
        adam.zero_grad()
        muon.step(rate)
        return loss.detach()

    return step


def default_epochs(training_samples: int) -> int:
    return min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, round(_USUAL_SAMPLES_SEEN / training_samples)))
