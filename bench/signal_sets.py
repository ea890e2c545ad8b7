"""The public signal datasets, as a user would have them."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import soundfile
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

DIGITS_RATE = 8000
BEAT_SAMPLES = 256
NORMAL_BEAT, VENTRICULAR_BEAT = 0, 2
ADC_ZERO, ADC_PER_MILLIVOLT = 1024, 200


def write_spoken_digits(path: Path, folder: Path, spares_test: bool) -> None:
    """WAV files in `train` and `test`. With `spares_test`, takes 5 to 9 stand in for the authors' test takes."""
    stored = np.load(path)
    clips = np.split(stored["audio"], np.cumsum(stored["length"])[:-1])
    for clip, name, digit, is_test in zip(clips, stored["name"], stored["y"], stored["test"], strict=True):
        if spares_test and is_test:
            continue
        is_stand_in = spares_test and int(Path(name).stem.rpartition("_")[2]) < 10
        file = folder / ("test" if is_test or is_stand_in else "train") / str(digit) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(file, clip, DIGITS_RATE)


def beats_by_patient(path: Path) -> Arrays:
    stored = np.load(path)
    millivolts = ((np.cumsum(stored["delta"], axis=1) - ADC_ZERO) / ADC_PER_MILLIVOLT).astype(np.float32)
    record, sample, kind = stored["beats"].T
    half = BEAT_SAMPLES // 2
    used = np.isin(kind, (NORMAL_BEAT, VENTRICULAR_BEAT)) & (sample >= half) & (sample < millivolts.shape[1] - half)
    record, sample, kind = record[used], sample[used], kind[used]
    beats = millivolts[record[:, None], sample[:, None] + np.arange(-half, half)][:, None]
    labels = np.where(kind == NORMAL_BEAT, "N", "V")
    is_test = stored["test"][record].astype(bool)
    train = {"x_train": beats[~is_test], "y_train": labels[~is_test], "groups_train": record[~is_test]}
    return train | {"x_test": beats[is_test], "y_test": labels[is_test]}


def archive_set(wheel: Path, name: str) -> Arrays:
    """A set of the UCR and UEA archives from sktime's wheel, as N x steps or N x channels x steps."""
    arrays = {}
    with ZipFile(wheel) as archive:
        for part in ("train", "test"):
            lines = archive.read(f"sktime/datasets/data/{name}/{name}_{part.upper()}.ts").decode().splitlines()
            cases = [line.strip().split(":") for line in lines if line.strip() and line[0] not in "#%@"]
            inputs = np.array([[channel.split(",") for channel in case[:-1]] for case in cases], float)
            arrays[f"x_{part}"] = inputs[:, 0] if inputs.shape[1] == 1 else inputs
            arrays[f"y_{part}"] = np.array([case[-1] for case in cases])
    return arrays


def without_test_part(arrays: Arrays) -> Arrays:
    """evo-export then holds out a fifth of the training part, by group if there are any."""
    return {name: array for name, array in arrays.items() if name.endswith("_train")}
