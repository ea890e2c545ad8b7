"""The time to load an hour of sound, from its files up to the split dataset of features.

python bench/sound_loading.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from evo_export.data import load_dataset

SECONDS = 3600
CASES = [(1, 16_000, 1, "wav"), (1, 16_000, 1, "flac"), (300, 44_100, 2, "wav")]

rng = np.random.default_rng(0)
for seconds_each, rate, channels, suffix in CASES:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(SECONDS // seconds_each):
            path = Path(folder, f"class-{number % 3}", f"{number}.{suffix}")
            path.parent.mkdir(exist_ok=True)
            soundfile.write(path, rng.integers(-3000, 3000, (seconds_each * rate, channels), np.int16), rate)
        began, began_cpu = time.monotonic(), time.process_time()
        load_dataset(folder)
        times = f"{time.monotonic() - began:.1f} s, {time.process_time() - began_cpu:.1f} s of CPU"
        print(f"{suffix} files of {seconds_each} s at {rate:,} Hz in {channels} channels: {times}", flush=True)
