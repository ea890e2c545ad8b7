"""Brings a candidate to the widths and multipliers of its genes, in a search that evolves them."""

import math
from dataclasses import replace

from ..core import golden
from ..core.model import Model
from ..core.network import FloatNetwork
from ..core.tasks import Scores
from ..data.dataset import Dataset
from ..data.parts import Samples
from ..quant import Method, Quantisation
from ..quant.calibration import calibrate, use_of_scores
from ..quant.models import Quantiser
from .spaces import AtRate, Design
from .widths_for_rate import WidthPicker

_TRIAL_CALIBRATION_SAMPLES = 256
_UNTIMED_TUNING_EPOCHS = 2
_FEWEST_TUNING_SAMPLES = 10_000


def integer_scores(floats: FloatNetwork, design: Design, dataset: Dataset, samples: Samples) -> Scores:
    """Scores the samples after a quick calibration, so that a trial's loss includes what its precisions lose."""
    calibrated = calibrate(
        floats,
        dataset.train.inputs[:_TRIAL_CALIBRATION_SAMPLES],
        design.widths,
        Method(),
        encoding=dataset.encoding,
        scores=use_of_scores(dataset.task),
        macs=design.macs,
    )
    return golden.run(calibrated.network, dataset.encoding.rounded(samples.inputs)) * calibrated.score_step


def tuned_model(quantiser: Quantiser, design: Design, objective: AtRate, deadline: float) -> Model | None:
    """Trains a finalist through its quantiser until the `time.monotonic()`. Gives None if no widths meet the rate."""
    epochs = max(_UNTIMED_TUNING_EPOCHS, _FEWEST_TUNING_SAMPLES / len(quantiser.dataset.train.targets))
    how = Quantisation(
        design.widths,
        macs=design.macs,
        epochs=0 if math.isfinite(deadline) else epochs,
        deadline=deadline,
        max_loss=math.inf,  # the front shows what it scores as integers
    )
    if objective.admits_trained(quantiser.calibrated(how.widths, Method(), how.macs).network):
        return quantiser.model(replace(how, admits=objective.admits_trained))
    # The planner had only random weights to go by. Narrower widths save the training.
    if isinstance(objective.rate, int | float):
        attempt = WidthPicker(quantiser, how, objective.board).for_rate(objective.rate)
        return attempt and attempt.model
    return None
