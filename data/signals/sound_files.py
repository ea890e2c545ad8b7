"""WAV and FLAC files as 16-bit mono samples. libsndfile decodes them, and libsoxr resamples."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.encoding import Sound
from ...core.errors import BadInput
from ...core.sound import SAMPLE_BITS, SAMPLE_RATES, Samples
from ...core.system.programs import cores
from ...core.system.progress import Progress, silent
from ..arrays import Wanted, require_size
from ..layout import LayoutChoice, in_samples
from .recording import Recording
from .windows import Cutting, chosen_cutting

SOUND_SUFFIXES = (".wav", ".wave", ".flac")
DITHER = 2
"""A silent file's samples may still vary by this much."""
_MICROPHONE_RATES = (16_000, 8000)
_FULL_SCALE = 1 << SAMPLE_BITS - 1
_LOUDEST = 8  # times full scale; a float file may clip a little, and one far beyond holds whole numbers
_BLOCK_FRAMES = 1 << 18
# libsndfile reads what it can of a damaged WAV, RF64 or Wave64 file, and says so only in these lines of its log.
_CUT_SHORT = re.compile(r"^\s*(?:data|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_NO_MORE_CHUNKS = re.compile(r"Unknown chunk marker \(\w+\) at position (\d+)")
_UNKNOWN_FRAMES = np.iinfo(np.int64).max
_UNKNOWN_LENGTH = 0x7FFF0000  # a recorder that writes to a pipe declares about the largest length that it can

_USUAL_CLIP = 0.95  # a window holds so many of the clips whole
_LONGEST_CLIP_SECONDS = 2
_CLIP_IN_WINDOWS = 1.5  # recordings that are hardly longer than the user's window are clips too
_WINDOW_MULTIPLE = 256


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile

    try:
        # Python opens it, since a file's name need not be text that the library can take.
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield file
    except (soundfile.SoundFileError, OSError) as error:
        cause = getattr(error, "error_string", None) or getattr(error, "strerror", None) or error
        raise BadInput(f"cannot read {path} as sound ({cause}); copy or record it again, or remove it") from error


def _header(path: Path) -> tuple[int, int]:
    """The rate and the number of frames."""
    with _opened(path) as file:
        lengths = _CUT_SHORT.search(file.extra_info)
        if lengths and int(lengths[2]) < int(lengths[1]) < _UNKNOWN_LENGTH:
            raise BadInput(f"{path} is shorter than its header says; copy or record it again, or remove it")
        end = _NO_MORE_CHUNKS.search(file.extra_info)
        if file.frames == _UNKNOWN_FRAMES or (end and 2 * int(end[1]) < path.stat().st_size):
            raise BadInput(
                f"the header of {path} does not give its whole length, as when a recorder is cut off or writes to a "
                "pipe; save it again with a sound editor"
            )
        if file.samplerate < SAMPLE_RATES[0]:
            raise BadInput(
                f"{path} has {file.samplerate} samples a second, too few for sound; give it as a CSV or .npy file"
            )
        return file.samplerate, file.frames


def read_recording(path: Path, rate: int) -> Samples:
    """The mean of the file's channels, at this rate."""
    import soxr

    parts = [np.zeros(0, np.int16)]
    with _opened(path) as file:
        resampler = soxr.ResampleStream(file.samplerate, rate, 1) if file.samplerate != rate else None
        mean = np.full(file.channels, _FULL_SCALE / file.channels, np.float32)
        lowest = np.inf
        highest = -np.inf
        is_last = False
        while not is_last:
            block = file.read(_BLOCK_FRAMES, "float32", always_2d=True)
            is_last = len(block) < _BLOCK_FRAMES
            if not (peak := max(block.max(initial=0), -block.min(initial=0))) <= _LOUDEST:
                raise BadInput(
                    f"{path} is damaged or in other units: it reaches {peak:g}, where full scale is 1; "
                    "scale it, or save it with 16 or 24 bits"
                )
            mono = np.einsum("fc,c->f", block, mean)
            lowest = mono.min(initial=lowest)
            highest = mono.max(initial=highest)
            mono = resampler.resample_chunk(mono, is_last) if resampler else mono
            parts.append(np.rint(mono).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16))
    samples = np.concatenate(parts)
    if not len(samples):
        raise BadInput(f"{path} holds no sound; record it again, or remove it")
    if resampler and highest - lowest <= DITHER:
        samples[:] = samples[len(samples) // 2]  # The filter rings at the ends of a constant, which is still silence.
    return samples


def read_sounds(
    paths: Sequence[Path],
    layout: LayoutChoice,
    wanted: Wanted | None,
    progress: Progress = silent,
    background: Collection[Path] = (),
) -> tuple[list[Recording], Cutting]:
    """The files in `background` may have any length, which says nothing about the window."""
    if wanted and not isinstance(wanted.encoding, Sound):
        raise BadInput(f"the model was not made from sound files such as {paths[0]}; give what it takes as an array")
    headers = list(map(_header, paths))
    rates = Counter(rate for rate, _ in headers)
    if wanted and isinstance(wanted.encoding, Sound):
        rate = wanted.encoding.front_end.sample_rate
    else:
        # A band that only some files have would tell the files apart, and not their classes.
        rate = next((usual for usual in _MICROPHONE_RATES if usual <= min(rates)), min(rates))
    lengths = [frames * rate // own for own, frames in headers]
    require_size(paths[lengths.index(max(lengths))].parent, sum(lengths) * SAMPLE_BITS // 8)
    of_events = [length for path, length in zip(paths, lengths, strict=True) if path not in background]
    cutting = _cutting(layout, wanted, rates.most_common(1)[0][0], rate, of_events or lengths)
    recordings = []
    with ThreadPoolExecutor(cores()) as pool:
        decoded = pool.map(partial(read_recording, rate=rate), paths, buffersize=4 * cores())
        for path, samples in zip(paths, decoded, strict=True):
            progress("Reading the recordings", len(recordings) / len(paths))
            recordings.append(Recording(str(path), samples[:, None]))
    longest = max(recordings, key=lambda each: len(each.values))
    if layout.window is not None and not wanted and len(longest.values) < cutting.window:
        raise cutting.refusal(longest)
    return recordings, cutting


def _cutting(layout: LayoutChoice, wanted: Wanted | None, file_rate: int, rate: int, lengths: list[int]) -> Cutting:
    """Short recordings are clips, each of one event. Long ones are cut into windows of a second."""
    usual = int(np.quantile(lengths, _USUAL_CLIP))
    if cutting := chosen_cutting(layout, wanted, file_rate, rate):
        are_clips = not wanted and layout.hop is None and usual <= _CLIP_IN_WINDOWS * cutting.window
        return replace(cutting, hop=None) if are_clips else cutting
    hop = in_samples(layout.hop, "--hop", file_rate, rate)
    if usual > _LONGEST_CLIP_SECONDS * rate:
        return Cutting(rate, hop or rate // 2, rate)
    return Cutting(max(_WINDOW_MULTIPLE, usual + -usual % _WINDOW_MULTIPLE), hop, rate)
