"""The sizes of the sound front end that a search tries."""

from ...core.sound import FRAME_LENGTHS, LogMel

_SIZES = ((256, 256, 20), (256, 256, 32), (512, 384, 24), (256, 128, 16))
"""A frame's length, its step and its bands at a microphone's rate, from the cheapest up. The first is the default."""
_MICROPHONE_RATE = 8000
_FEWEST_FRAMES = 8
_SHORTEST = min(length for length, _, _ in _SIZES)


def front_ends(sample_rate: int, window: int) -> list[LogMel]:
    """A low rate or a short window gets shorter frames."""
    shrink = 1
    while _SHORTEST // shrink > FRAME_LENGTHS[0] and (
        sample_rate * shrink < _MICROPHONE_RATE or window * shrink < _FEWEST_FRAMES * _SHORTEST
    ):
        shrink *= 2
    default, *others = dict.fromkeys(
        LogMel(
            sample_rate=sample_rate,
            frame_length=length // shrink,
            frame_step=step // shrink,
            bands=min(bands, length // shrink // 4),
        )
        for length, step, bands in _SIZES
    )
    return [default, *(each for each in others if each.frames_in(window) >= _FEWEST_FRAMES)]
