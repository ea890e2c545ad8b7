import numpy as np
import pytest
from evo_export.core import BadInput, LogMel, Numbers, Sound
from evo_export.core.sound import LOG_FRACTIONS
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import seeds
from sounds import front_ends, hard_sound


def float_codes(front_end, samples):
    """The same bands from NumPy's FFT, without any rounding."""
    length = front_end.frame_length
    frames = np.lib.stride_tricks.sliding_window_view(samples / 32768, length)[:: front_end.frame_step]
    power = abs(np.fft.rfft(frames * np.hanning(length + 1)[:-1])[:, :-1]) ** 2
    decibels = 10 * np.log10(power @ front_end.weights.T / 16 / (3 * length**2 / 32) + 1e-30)
    return 2 * (decibels + front_end.range_db)


def documented_codes(front_end, frame):
    """docs/arithmetic.md word for word, in Python's unbounded integers."""
    n, cos = len(frame), front_end.cosines.tolist()

    def half(a, p):
        return ((p >> 14) + a + 1) >> 1

    def hartley(y):
        if len(y) == 1:
            return y
        even, odd, m = hartley(y[::2]), hartley(y[1::2]), len(y) // 2
        a = n // (2 * m)
        lower = [half(even[k], cos[k * a] * odd[k] + cos[k * a - n // 4] * odd[-k]) for k in range(m)]
        spectrum = lower + [e - h for e, h in zip(even, lower, strict=True)]
        assert max(map(abs, spectrum)) < 2**15
        return spectrum

    h = max(h for h in range(16) if all(-(2**15) <= sample << h < 2**15 for sample in frame))
    x = [(sample << h) >> 1 for sample in frame]
    spectrum = hartley([half(x[i], -cos[i] * x[i]) for i in range(n)])
    for weights in front_end.weights.tolist():
        energy = sum(weights[k] * (spectrum[k] ** 2 + spectrum[n - k] ** 2) for k in range(2, n // 2))
        assert energy < 2**31
        e = energy.bit_length() - 1
        fraction = energy and round(6 * np.log2(1 + ((energy << 4 >> e) - 16 + 0.5) / 16))
        yield energy and max(0, 6 * (e - 2 * h) + fraction + 2 * front_end.range_db - 178)


@settings(max_examples=15)
@given(front_ends(), seeds)
def test_codes_are_those_of_the_documented_rules(front_end, seed):
    samples = hard_sound(front_end, front_end.samples_in(12), seed)
    for index, codes in enumerate(front_end.features(samples[None])[0]):
        frame = samples[index * front_end.frame_step :][: front_end.frame_length]
        assert codes.tolist() == list(documented_codes(front_end, frame.tolist()))


@settings(max_examples=20)
@given(front_ends(), seeds, st.sampled_from([10, 300, 8000]))
def test_codes_follow_a_float_log_mel_at_any_level(front_end, seed, level):
    samples = np.random.default_rng(seed).normal(0, level, front_end.samples_in(20)).clip(-32768, 32767).round()
    expected = float_codes(front_end, samples).clip(min=0)
    errors = abs(front_end.features(samples.astype(np.int16)[None])[0] - expected)
    assert np.quantile(errors, 0.95) < 1.5  # three quarters of a decibel


def test_the_loudest_sound_fits_a_code_and_an_offset_is_not_heard():
    front_end = LogMel(sample_rate=8000, range_db=124)
    tones = np.cos(2 * np.pi * np.arange(1, 128)[:, None] * np.arange(256) / 256 + 0.1)
    assert 248 <= front_end.features(np.where(tones > 0, 32767, -32768).astype(np.int16)).max() <= 255
    assert LogMel(sample_rate=8000, range_db=70).features(np.full((1, 256), 20_000, np.int16)).max() == 0
    assert sorted(LOG_FRACTIONS) == list(LOG_FRACTIONS)


@given(front_ends())
def test_no_band_is_empty(front_end):
    assert front_end.weights.max(axis=1).min() >= 8
    assert np.diff(front_end.positions).max() <= 16


def test_long_and_many_recordings_give_the_same_frames():
    front_end = LogMel(sample_rate=8000, frame_length=1024, frame_step=1024)
    samples = hard_sound(front_end, 1024 * 150, 0)
    assert (front_end.features(samples[None])[0] == front_end.features(samples.reshape(150, -1))[:, 0]).all()


def test_one_sound_has_one_encoding_whatever_its_type():
    sound = Sound(front_end=LogMel(sample_rate=8000), window=1000)
    samples = hard_sound(sound.front_end, 2000, 0).reshape(2, -1)
    codes = sound.encode(samples)
    assert codes.shape == (2, *sound.shape) == (2, 1, 6, 20)
    for values in (samples / 32768, samples.astype(np.int64), samples.astype(np.float32)[:, None, :, None]):
        assert (sound.encode(values) == codes).all()
    for wrong in (samples * 3.3, samples[:, 1:], np.full((1, 1000), np.nan), np.full((1, 1000), 40_000)):
        with pytest.raises(BadInput, match="the model takes"):
            sound.encode(wrong)


@pytest.mark.parametrize("sizes", [{"frame_length": 200}, {"frame_step": 0}, {"bands": 65}, {"range_db": 125}])
def test_sizes_out_of_range_are_refused(sizes):
    with pytest.raises(BadInput, match="front end needs"):
        LogMel(sample_rate=8000, **sizes)


def test_only_whole_numbers_are_a_sensors_samples():
    numbers = Numbers((-100.0,), (2.0,))
    assert numbers.for_sensor(np.array([0.5])) == numbers
    assert numbers.for_sensor(np.array([-32768.0, 32767.0])).sample_bits == 16
    assert numbers.for_sensor(np.array([65535], np.uint16)).sample_bits == 24
