"""The integer front end beside a float log-mel, on the spoken digits at three levels.

python bench/sound_features.py fsdd.npz [--seeds 3]

The float one has NumPy's FFT, unrounded triangles and the same floor. One net is trained on each, for each seed.
"""

import argparse
import time

import numpy as np
import torch
from evo_export.core import LogMel
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import nn

SIZES = LogMel(sample_rate=8000)
WINDOW = SIZES.samples_in(39)
GAINS_DB = {"quiet": -30, "as recorded": 0, "loud, and clipping": 12}
EPOCHS = 25
BATCH = 64


def centred(clip: NDArray[np.int16]) -> NDArray[np.int16]:
    return np.pad(clip, WINDOW)[(len(clip) + WINDOW) // 2 :][:WINDOW]


def float_codes(samples: NDArray[np.int16]) -> NDArray[np.float32]:
    length = SIZES.frame_length
    frames = sliding_window_view(samples / np.float32(32768), length, axis=1)[:, :: SIZES.frame_step]
    power = abs(np.fft.rfft(frames * np.hanning(length + 1)[:-1].astype(np.float32))) ** 2
    mels = np.log1p(np.arange(length // 2 + 1) * SIZES.sample_rate / length / 700)
    tops, spacing = np.linspace(mels[1], mels[-1], SIZES.bands + 2, retstep=True)
    triangles = (1 - abs(mels[:, None] - tops[1:-1]) / spacing).clip(min=0)
    full_scale_sine = 3 * length**2 / 32
    decibels = 10 * np.log10(power @ triangles / full_scale_sine + 1e-30)
    return (2 * (decibels + SIZES.range_db)).clip(min=0).astype(np.float32)


def tested(codes: NDArray[np.number], labels: torch.Tensor, is_test: torch.Tensor, seed: int) -> float:
    torch.manual_seed(seed)
    inputs = torch.tensor(codes, dtype=torch.float32).transpose(1, 2)
    inputs = (inputs - inputs[~is_test].mean()) / inputs[~is_test].std()
    layers = []
    for width, wider in ((SIZES.bands, 16), (16, 24), (24, 32)):
        layers += [nn.Conv1d(width, wider, 5, stride=2, padding=2), nn.BatchNorm1d(wider), nn.ReLU()]
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 10))
    known = torch.nonzero(~is_test)[:, 0]
    batches = [batch for _ in range(EPOCHS) for batch in known[torch.randperm(len(known))].split(BATCH)]
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        shifted = inputs[batch].roll(int(torch.randint(-3, 4, ())), dims=2)
        nn.functional.cross_entropy(net(shifted), labels[batch], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    return float((net.eval()(inputs[is_test]).argmax(dim=1) == labels[is_test]).float().mean())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--seeds", type=int, default=3)
options = parser.parse_args()
arrays = np.load(options.file)
clips = np.stack([centred(clip) for clip in np.split(arrays["audio"], np.cumsum(arrays["length"])[:-1])])
labels, is_test = torch.tensor(arrays["y"]), torch.tensor(arrays["test"])
print("| level | difference, dB rms | 99.9% within, dB | integer | float |\n|---|---|---|---|---|")
for name, gain in GAINS_DB.items():
    samples = np.rint(clips * 10 ** (gain / 20)).clip(-32768, 32767).astype(np.int16)
    started = time.process_time()
    integers = SIZES.features(samples)
    seconds = time.process_time() - started
    floats = float_codes(samples)
    errors = abs(integers - floats)[floats > 0] / 2
    accuracies = (
        np.mean([tested(codes, labels, is_test, seed) for seed in range(options.seeds)]) for codes in (integers, floats)
    )
    spread = f"{np.sqrt(np.mean(errors**2)):.2f} | {np.quantile(errors, 0.999):.1f}"
    print(f"| {name} ({gain:+} dB) | {spread} | {' | '.join(f'{each:.2%}' for each in accuracies)} |", flush=True)
print(f"An hour of sound takes {seconds * 3600 * SIZES.sample_rate / samples.size:.1f} CPU seconds.")
