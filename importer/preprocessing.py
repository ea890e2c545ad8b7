"""Finds what an imported model's input should be, folds that in, and holds the result to onnxruntime."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, log_softmax

from ..core.encoding import Numbers
from ..core.errors import BadInput, CheckFailed
from ..core.graph import INPUT
from ..core.layers import Conv, Dense
from ..core.network import FloatNetwork, FloatParameters
from ..core.system.progress import Progress, silent
from ..core.tasks import Classify
from ..data.dataset import Dataset
from ..train.inference import float_scores
from .files import SourceModel
from .layout import Floats, Layout
from .translation import Translated, translate

_USUAL = (
    ([0], [1]),
    ([0.5], [0.5]),
    ([0], [1 / 255]),
    ([0.5], [1]),
    ([0.1307], [0.3081]),  # MNIST
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),  # ImageNet
    ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]),  # as many CIFAR-10 scripts have it
)
_TRIAL_IMAGES = 1000
_LEVEL = 0.005  # accuracies this close are told apart by the loss
_SAME_LOSS = 1.02  # and then the more usual choice wins
_CLEARLY_BETTER = 0.02
_ABOVE_CHANCE = 0.2  # of the way from guessing to always right
_COMPARED = 8


class Imported(NamedTuple):
    network: FloatNetwork
    dataset: Dataset
    """With its labels numbered as the model's scores are."""
    preprocessing: str


class _Choice(NamedTuple):
    text: str
    layout: Layout
    scale: Floats
    offset: Floats
    reverses: bool = False


def import_model(
    source: SourceModel,
    layout: Layout,
    dataset: Dataset,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    progress: Progress = silent,
) -> Imported:
    if layout.shape not in (dataset.shape, (1, 1, dataset.shape.size)):
        raise BadInput(f"{source.name} takes inputs of {layout.shape}, but {dataset.name} has {dataset.shape}")
    choices = _choices(source, layout, dataset, mean, std)
    classes = _translated(source, choices[0]).network.graph.score_count
    if not dataset.labelled:
        if len(choices) > 1 and mean is None and std is None and not isinstance(dataset.encoding, Numbers):
            raise BadInput(
                f"{dataset.name} has no labels by which to find the model's preprocessing; give --mean and --std, "
                "such as --mean 0 --std 1 for pixels divided by 255"
            )
        choice = choices[0]
    else:
        dataset = dataset.for_model(Classify(_class_names(source, dataset, classes)), np.asarray)
        choice = _best(source, choices, dataset, progress)
    translated = _translated(source, choice)
    _compare(source, choice, translated, dataset)
    if not dataset.labelled:
        dataset = dataset.for_model(
            Classify(tuple(map(str, range(classes)))), partial(float_scores, translated.network)
        )
    return Imported(translated.network, dataset, choice.text)


def _class_names(source: SourceModel, dataset: Dataset, count: int) -> tuple[str, ...]:
    if not isinstance(dataset.task, Classify):
        raise BadInput(f"{source.name} can be imported only as a classifier")
    counted = tuple(map(str, range(count)))
    if dataset.task.width == count:
        return dataset.task.classes
    if set(dataset.task.classes) <= set(counted):
        return counted
    raise BadInput(
        f"{source.name} has {count} classes, and {dataset.name} has {dataset.task.width}; "
        "give the data that it was trained on"
    )


def _choices(
    source: SourceModel, layout: Layout, dataset: Dataset, mean: Sequence[float] | None, std: Sequence[float] | None
) -> list[_Choice]:
    channels, input_map = dataset.shape.channels, dataset.encoding if isinstance(dataset.encoding, Numbers) else None
    step, low = (
        (np.array(input_map.step), np.array(input_map.low))
        if input_map
        else (np.full(channels, 1 / 255), np.zeros(channels))
    )
    codes = dataset.train.inputs[:_TRIAL_IMAGES]
    own = (codes.mean(axis=(0, 1, 2)) * step + low).tolist(), (np.maximum(codes.std(axis=(0, 1, 2)), 1) * step).tolist()
    if mean is not None or std is not None:
        pairs = [(mean or [0], std or [1])]
        if any(len(values) not in (1, channels) for values in pairs[0]) or not all(
            0 < each < math.inf for each in pairs[0][1]
        ):
            raise BadInput(f"--mean and --std each take one number or {channels}, and --std must be above 0")
    elif input_map:
        pairs = [([0], [1]), own, (low.tolist(), (255 * step).tolist())]
    elif source.input_type.kind != "f":
        pairs = [([0], [1 / 255])]
    else:
        pairs = [pair for pair in (*_USUAL, own) if len(pair[0]) in (1, channels)]
    layouts = {"": layout}
    if layout.shape != dataset.shape:
        layouts = {
            ", channels last": Layout.channels_last(dataset.shape),
            ", channels first": Layout.channels_first(dataset.shape),
        }
        layouts = layouts if channels > 1 else {"": layouts[", channels last"]}
    return [
        _Choice(
            f"({'x' if input_map else 'x/255'} - {_listed(centre)}) / {_listed(spread)}{order}",
            each,
            step / spread,
            (low - centre) / spread,
        )
        for order, each in layouts.items()
        for centre, spread in pairs
    ]


def _listed(values: Sequence[float]) -> str:
    return (
        f"{values[0]:.4g}"
        if len(values) == 1
        else f"[{', '.join(f'{each:.4g}' for each in values[:4])}{', ...' * (len(values) > 4)}]"
    )


def _translated(source: SourceModel, choice: _Choice) -> Translated:
    found = translate(source, choice.layout, choice.scale, choice.offset)
    if not choice.reverses:
        return found
    parameters = dict(found.network.parameters)
    for layer in found.network.graph.readers(INPUT):
        weights, bias, pad = vars(parameters[layer.name]).values()
        parameters[layer.name] = FloatParameters(weights[..., ::-1], bias, None if pad is None else pad[::-1])
    return found._replace(network=replace(found.network, parameters=parameters))


def _best(source: SourceModel, choices: list[_Choice], dataset: Dataset, progress: Progress) -> _Choice:
    images, labels = dataset.validation.take(slice(_TRIAL_IMAGES))

    def judged(choice: _Choice) -> tuple[float, float]:
        scores = np.nan_to_num(float_scores(_translated(source, choice).network, images))
        return float((scores.argmax(axis=1) == labels).mean()), -float(
            log_softmax(scores, axis=1)[np.arange(len(labels)), labels].mean()
        )

    verdicts = []
    for choice in choices:
        progress("Choosing the preprocessing", len(verdicts) / len(choices))
        verdicts.append(judged(choice))
    level = [index for index, (accuracy, _) in enumerate(verdicts) if accuracy >= max(verdicts)[0] - _LEVEL]
    least = min(verdicts[index][1] for index in level)
    index = next(index for index in level if verdicts[index][1] <= _SAME_LOSS * least)
    best, accuracy = choices[index], verdicts[index][0]
    readers = _translated(source, best).network.graph.readers(INPUT)
    if (
        dataset.shape.channels == 3
        and not isinstance(dataset.encoding, Numbers)
        and all(isinstance(each, Conv | Dense) and not each.depthwise for each in readers)
    ):
        other = best._replace(text=f"{best.text}, as BGR", reverses=True)
        if judged(other)[0] > accuracy + max(_CLEARLY_BETTER, 1 / math.sqrt(len(labels))):
            best = other
    # By class, because on unbalanced data guessing is hard to beat.
    right, present = float_scores(_translated(source, best).network, images).argmax(axis=1) == labels, np.unique(labels)
    accuracy, chance = np.mean([right[labels == label].mean() for label in present]), 1 / max(2, len(present))
    if accuracy < chance + _ABOVE_CHANCE * (1 - chance):
        raise BadInput(
            f"{source.name} gets {accuracy:.1%} of {dataset.name} right with the input {best.text}, and guessing gets "
            f"{chance:.1%}; "
            "give the --mean and --std that it was trained with, and data whose classes are in the order of its scores"
        )
    return best


def _compare(source: SourceModel, choice: _Choice, translated: Translated, dataset: Dataset) -> None:
    images = np.resize(dataset.train.inputs[: _COMPARED * source.batch], (_COMPARED * source.batch, *dataset.shape))
    inputs = (images[..., ::-1] if choice.reverses else images) * choice.scale + choice.offset
    inputs = inputs.reshape(len(images), -1)[:, choice.layout.order]
    theirs, ours = (
        source.run(inputs if source.input_type.kind == "f" else inputs.round()),
        float_scores(translated.network, images),
    )
    halves = theirs.dtype == np.float16 or any(tensor.data_type == 10 for tensor in source.original.graph.initializer)
    tolerance = (0.03 if halves else 0.002) * max(float(abs(ours).max()), 1e-3)
    if "ArgMax" in translated.endings:
        ours, theirs = (
            np.take_along_axis(ours - ours.max(axis=1, keepdims=True), theirs.astype(np.int64), 1) / 2,
            0 * theirs,
        )
        ours, translated = np.hstack([ours, ours]), translated._replace(endings=())
    ours, theirs = ours[:, 1:] * 2 if theirs.shape[1] == 1 else ours, theirs.astype(np.float64)
    if ending := translated.endings[:1]:
        ours = log_expit(ours) if ending == ("Sigmoid",) else log_softmax(ours, axis=1)
    if translated.endings[-1:] in (("Softmax",), ("Sigmoid",)):
        # A small probability has too few digits to compare.
        floor = math.log(1e-2 if halves or ending == ("Sigmoid",) else 1e-20)
        ours, theirs = ours.clip(min=floor), np.log(theirs.clip(min=math.exp(floor)))
    if not (gap := float(abs(np.where(np.isneginf(theirs), 0, ours - theirs)).max())) <= tolerance:
        raise CheckFailed(
            f"the imported network differs from {source.name} in onnxruntime by {gap:.3g}, where {tolerance:.3g} is "
            "allowed; "
            "export it again in float32 and in evaluation mode, or report it"
        )
