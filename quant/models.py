"""Completes a trained float network into a model."""

from collections.abc import Mapping

from ..core import golden
from ..core.mac import Mac
from ..core.model import Model, Origin
from ..core.network import FloatNetwork
from ..core.progress import Progress, silent
from ..train.dataset import Dataset
from .fine_tuning import fine_tune
from .linear import quantise
from .widths import C8F4, Widths


def quantised_model(
    network: FloatNetwork,
    dataset: Dataset,
    seed: int,
    widths: Widths = C8F4,
    macs: Mapping[str, Mac] | None = None,
    epochs: float = 0,
    progress: Progress = silent,
) -> Model:
    """With `epochs`, the integers are fine-tuned too, and kept that way if they then validate better."""
    progress("Quantising")
    candidates = [quantise(network, dataset.train.images, widths).with_macs(macs or {})]
    if epochs:
        candidates.append(fine_tune(candidates[0], network, dataset, epochs, seed, progress))
    images, labels = dataset.validation
    accuracies = [golden.accuracy(golden.scores(candidate, images), labels) for candidate in candidates]
    accuracy = max(accuracies)
    origin = Origin(dataset.name, dataset.sha256, dataset.split_seed, seed, accuracy)
    return Model(network, candidates[accuracies.index(accuracy)], dataset.classes, origin)
