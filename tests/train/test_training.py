import numpy as np
import pytest
import torch
from evo_export.core import Shape
from evo_export.core.costs import costs
from evo_export.core.vectors import synthetic_images
from evo_export.data.augmentations import FOR_SIGNALS, FOR_SOUND
from evo_export.train import TEMPLATES, Recipe, fit, float_scores
from evo_export.train.batches import augmented
from evo_export.train.modules import Regularisers, TrainableNet
from evo_export.train.signal_batches import varied
from hypothesis import given, settings
from networks import accuracy, chain, random_graph, seeds


@pytest.mark.parametrize(
    ("name", "shape", "mults"),
    [("lenet", (28, 28, 1), 10_662_400), ("lenet", (32, 32, 3), 15_564_800), ("vgg11", (32, 32, 3), 152_764_416)],
)
def test_templates_cost_what_the_thesis_says(name, shape, mults):
    assert costs(TEMPLATES[name].original(Shape(*shape), 10)).conv_mults == mults


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_takes_a_small_image(name):
    assert TEMPLATES[name].original(Shape(3, 8, 1), 5).score_count == 5


@settings(max_examples=20)
@given(seeds)
def test_folding_batch_norm_keeps_the_function(seed):
    """With negative gains behind a pool, and variances of zero."""
    torch.manual_seed(seed)
    model = TrainableNet(random_graph(seed), Regularisers()).eval()
    for block in model.blocks[:-1]:
        block.gain.data.normal_(), block.bias.data.normal_(), block.mean.normal_(0, 0.1)
        block.variance.uniform_()[0] = 0
    images = synthetic_images(model.graph.input_shape, 4)
    expected = model(torch.tensor(images)).detach().numpy()
    np.testing.assert_allclose(float_scores(model.fold(), images), expected, atol=1e-4 * (1 + abs(expected).max()))


def test_it_learns(trained, digits):
    assert accuracy(float_scores(trained, digits.validation.inputs), digits.validation.targets) > 0.95


def test_the_seed_decides_the_weights(digits):
    first, again, other = (
        fit(chain((8, 8, 1), [(3, 3)], 10), digits, Recipe(0.3), seed=seed).network for seed in (1, 1, 2)
    )
    assert (first.parameters["conv1"].weights == again.parameters["conv1"].weights).all()
    assert (first.parameters["conv1"].weights != other.parameters["conv1"].weights).any()


def test_images_shift_by_a_sixteenth_and_mirror_only_when_allowed():
    pixels = torch.zeros(200, 16, 32, 1, dtype=torch.uint8)
    pixels[:, 8, 4] = 255
    torch.manual_seed(0)
    shifted = torch.cat([augmented(pixels, False, torch.zeros(1, dtype=pixels.dtype)) for _ in range(20)])
    places = {tuple(place) for place in shifted.nonzero()[:, 1:3].tolist()}
    assert places == {(row, column) for row in range(7, 10) for column in range(2, 7)}
    assert augmented(pixels, True, torch.zeros(1, dtype=pixels.dtype))[:, :, 16:].any()


def test_a_varied_signal_is_the_same_signal_moved_and_sound_stays_in_its_codes():
    torch.manual_seed(0)
    ramps = torch.arange(64.0).repeat(32, 1, 1)[..., None]
    shifted, stretched = (varied(ramps, how, torch.zeros(1), torch.ones(1))[:, 0, :, 0] for how in FOR_SIGNALS[:2])
    assert (shifted[:, 4:-4].diff() == 1).all() and set((shifted[:, 32] - 32).abs().tolist()) == {0, 1, 2, 3, 4}
    assert (stretched.diff() >= -1e-4).all() and stretched[:, 24:40].diff().mean(1).std() > 0.05

    codes = torch.full((32, 1, 16, 4), 240, dtype=torch.uint8)
    codes[:, :, :8] = 0
    heard = varied(codes, FOR_SOUND[1], torch.zeros(4), torch.ones(4))
    assert heard.dtype == torch.uint8 and heard[:, :, -1].min() >= 210 and heard.max() == 255
    assert heard[:16, :, 0].min() > 0 and heard[16:, :, 0].max() == 0
