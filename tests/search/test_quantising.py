import math
from unittest.mock import patch

import pytest
from evo_export.quant import Widths, models
from evo_export.quant.models import Quantiser
from evo_export.rtl.plan import meets, plan
from evo_export.search.genome import Precision
from evo_export.search.quantising import integer_scores, tuned_model
from evo_export.search.spaces import AtRate, Design
from evo_export.targets import BOARDS

BOARD = BOARDS["icebreaker"]


def design_of(floats, precision):
    return Design(floats.graph, {layer.name: precision for layer in floats.graph.weighted()})


def test_a_trial_pays_for_its_widths_and_a_finalist_is_trained_through_them(trained, digits):
    wide, narrow = (design_of(trained, precision) for precision in (Precision(8), Precision(2, 4)))
    losses = [
        digits.task.validation_loss(
            integer_scores(trained, design, digits, digits.validation), digits.validation.targets
        )
        for design in (wide, narrow)
    ]
    assert losses[1] > 1.5 * losses[0]
    with patch.object(models, "fine_tune", wraps=models.fine_tune) as fine_tune:
        model = tuned_model(Quantiser(trained, digits, 0), narrow, AtRate(BOARD, 1000), math.inf)
    student, *_ = fine_tune.call_args.args
    assert Widths.of_network(student.network) == Widths.of_network(model.network) == narrow.widths


@pytest.mark.slow
def test_a_finalist_that_misses_the_rate_gets_narrower_widths_or_else_fails(trained, digits):
    quantiser, wide = Quantiser(trained, digits, 0), design_of(trained, Precision(8))
    widest = tuned_model(quantiser, wide, AtRate(BOARD, 1000), math.inf).network
    rate = 1.2 * plan(widest, BOARD, "max").images_per_s
    assert not meets(widest, BOARD, rate, crowded=False)
    assert meets(tuned_model(quantiser, wide, AtRate(BOARD, rate), math.inf).network, BOARD, rate)
    assert tuned_model(quantiser, wide, AtRate(BOARD, 1e9), math.inf) is None
