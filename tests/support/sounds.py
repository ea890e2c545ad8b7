"""Front ends and sounds for tests."""

from dataclasses import replace

import numpy as np
from evo_export.core import LogMel, Sound
from hypothesis import strategies as st
from networks import chain, random_network


@st.composite
def front_ends(draw, lengths=(64, 128, 256, 512, 1024)):
    length = draw(st.sampled_from(lengths))
    return LogMel(
        sample_rate=draw(st.sampled_from([1000, 8000, 16_000, 44_100])),
        frame_length=length,
        frame_step=draw(st.integers(length // 8, length)),
        bands=draw(st.integers(2, min(128, length // 4))),
        range_db=draw(st.integers(40, 124)),
    )


def hard_sound(front_end, count, seed):
    """Stretches of noise, tones, square waves, clicks and constants, from silence to full scale."""
    rng = np.random.default_rng(seed)
    time = np.arange(front_end.frame_length * 3 // 2)
    parts = []
    while len(parts) * len(time) < count:
        tone = np.sin(time * rng.uniform(0, np.pi))
        shapes = rng.normal(0, 0.3, len(time)), tone, np.sign(tone), time == rng.choice(time), -np.ones(len(time))
        parts.append(shapes[rng.integers(5)] * rng.choice([0, 1, 30, 2 ** rng.uniform(0, 15), 2**15]))
    return np.concatenate(parts)[:count].round().clip(-32768, 32767).astype(np.int16)


def sound_network(front_end, frames, hop=None, classes=4):
    sound = Sound(front_end=front_end, window=front_end.samples_in(frames), hop=hop)
    return replace(random_network(chain(sound.shape, [(1, 3)] * 3, classes)), encoding=sound)


def sensor_network(encoding, window):
    return replace(random_network(chain((1, window, len(encoding.low)), [(1, 3)] * 2, 3)), encoding=encoding)
