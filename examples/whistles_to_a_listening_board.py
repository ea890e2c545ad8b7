"""From a folder of recordings to an iCEBreaker that names what its microphone hears, simulated in Verilator."""

from pathlib import Path

import numpy as np
import soundfile
from evo_export import flow

# These made-up whistles stand in for your own recordings, a folder for each class.
rng = np.random.default_rng(0)
for name, pitches in {"rising": (600, 1500), "steady": (1000, 1000), "falling": (1500, 600)}.items():
    Path("whistles", name).mkdir(parents=True, exist_ok=True)
    for take in range(30):
        hertz = np.linspace(*pitches, rng.integers(2000, 3000)) * rng.uniform(0.85, 1.15)
        sound = 0.2 * np.hanning(len(hertz)) * np.sin(2 * np.pi * np.cumsum(hertz) / 8000)
        soundfile.write(f"whistles/{name}/{take}.wav", sound, 8000)

model = flow.search("whistles", evaluations=2, max_mults=4000, board="icebreaker")["ref2"]["model"]
print(flow.evaluate(model, "whistles"))
print(flow.infer(model, "sim", board="icebreaker", source="i2s", data="whistles", images=2))
