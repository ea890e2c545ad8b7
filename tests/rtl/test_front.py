from dataclasses import replace

import numpy as np
import pytest
from evo_export.core import BadInput, LogMel, Numbers
from evo_export.core.network import Interval
from evo_export.core.streams import Stream
from evo_export.rtl.blocks.logic import beats
from evo_export.rtl.front.log_mel import LogMelBank
from evo_export.rtl.front.scaler import Scaler
from evo_export.rtl.front.windows import SlidingWindows
from evo_export.rtl.plan.front import LUTS_PER_BRAM, Front, scaling_lines
from evo_export.rtl.plan.memories import Memories
from evo_export.targets.ice40 import ICE40
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import seeds
from sounds import hard_sound, sensor_network, sound_network
from streams import run_block

MEMORIES = Memories(ICE40, LUTS_PER_BRAM)


@settings(max_examples=25)
@given(st.integers(1, 9), st.integers(1, 12), st.integers(0, 9), st.sampled_from([0, 0.5]), seeds)
def test_each_window_is_played_whole_and_in_turn(window, hop, spare, stalls, seed):
    values = np.random.default_rng(seed).integers(0, 256, window + 11 * hop)
    expected = np.lib.stride_tricks.sliding_window_view(values, window)[::hop, :, None]
    block = SlidingWindows(beats(Interval(0, 255), 1), window, hop, MEMORIES, spare)
    assert (run_block(block, values[:, None], expected, stalls=stalls, seed=seed)[0] == expected).all()


def test_the_log_mel_bank_gives_the_golden_codes_within_the_planned_cycles():
    sizes = LogMel(sample_rate=8000, frame_length=64, frame_step=64, bands=7)
    frames = np.stack([hard_sound(sizes, 64, 3), np.zeros(64, np.int16), np.zeros(64, np.int16)])
    expected = sizes.features(frames)[:, 0, :, None]
    codes, cycles = run_block(LogMelBank(sizes, MEMORIES), frames[..., None], expected, stalls=0)
    assert expected.any() and (codes == expected).all()
    # Silence is the slowest sound.
    assert 0.9 < (cycles[-1] - cycles[-8]) / Front.of(sound_network(sizes, 4)).pixel_cycles <= 1


def sensor(rng, bits, sample_bits):
    size = 2.0 ** rng.uniform(2, sample_bits, 3)
    low = (rng.uniform(-0.7, 0.2, 3) * size).round(-1)
    # Round ranges put many samples on ties, and a step of 2 every other one.
    step = np.array([size[0].round() / 255, size[1] / 255, 2])
    numbers = Numbers(tuple(low.tolist()), tuple(step.tolist()), hop=1)
    return numbers.for_sensor(np.array([2 ** (sample_bits - 1) - 1])).with_bits(bits)


@settings(max_examples=12)
@given(seeds, st.sampled_from([8, 8, 11]), st.sampled_from([16, 16, 24, 32]))
def test_the_scaling_lines_give_the_code_of_every_sample(seed, bits, sample_bits):
    rng = np.random.default_rng(seed)
    encoding = sensor(rng, bits, sample_bits)
    stream = Stream.of(sensor_network(encoding, 4))
    lines = scaling_lines(encoding, stream)
    samples = np.stack([line.first - 9 + np.arange(1 << 16) * (line.span // 65_000 + 1) for line in lines], axis=1)
    samples = samples.clip(*stream.values)
    for line, values, codes in zip(lines, samples.T, encoding.encode(samples).T, strict=True):
        distances = (values - line.first).astype(object)
        inside = (distances * line.slope + line.intercept) >> line.shift
        assert (np.where(distances < 0, 0, np.where(distances >= line.span, 2**bits - 1, inside)) == codes).all()

    edges = [[line.first + end * line.span + beside for line in lines] for end in (0, 1) for beside in (-1, 0)]
    some = np.concatenate([rng.permutation(samples)[:8], edges, [[end] * 3 for end in stream.values]])
    some = some.clip(*stream.values)
    block = Scaler(lines, stream.values, Interval.of_width(bits, signed=False))
    assert (run_block(block, some, some, seed=seed)[0] == encoding.encode(some)).all()


def test_samples_on_ties_are_refused():
    on_ties = Numbers((0.0,), (2.0,), hop=1, sample_bits=16)
    with pytest.raises(BadInput, match="ties"):
        scaling_lines(on_ties, Stream.of(sensor_network(on_ties, 4)))
    beyond_the_sensor = replace(on_ties, low=(1e6,))
    assert scaling_lines(beyond_the_sensor, Stream.of(sensor_network(beyond_the_sensor, 4)))[0].span == 0
