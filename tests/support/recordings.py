"""Writes small recordings for tests."""

import numpy as np
import soundfile


def chirp(label, seconds, rate, rng):
    """A rising, steady or falling tone at a third of full scale, which fades in and out."""
    time = np.arange(round(seconds * rate)) / rate
    start, end = np.array([(500, 1500), (1000, 1000), (1500, 500)][label]) * rng.uniform(0.9, 1.1)
    phase = 2 * np.pi * (start * time + (end - start) * time**2 / (2 * seconds))
    return np.sin(phase) * np.sin(np.pi * time / seconds) ** 2 / 3


def write_chirps(root, count=30, rate=8000, suffix="wav", subtype="PCM_16", channels=1):
    rng = np.random.default_rng(0)
    for number in range(count):
        folder = root / ("rising", "steady", "falling")[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        sound = chirp(number % 3, rng.integers(20, 40) / 100, rate, rng)
        soundfile.write(folder / f"{number:02}.{suffix}", np.tile(sound[:, None], channels), rate, subtype)
    return root


def motion(label, steps, rng, channels=3):
    """A sensor's whole numbers, whose class is their frequency."""
    phases = rng.uniform(0, 2 * np.pi, channels)
    waves = np.sin(np.arange(steps)[:, None] * (0.25 + 0.4 * label) + phases)
    return np.rint(500 * waves + rng.normal(0, 40, waves.shape)).astype(int)
