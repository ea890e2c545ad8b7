"""The ways in which training may vary a signal. Only validation can tell which of them leave its class alone."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Each strength is the largest change. Every sample of a batch draws its own, in either direction."""

    title: str
    shift: float = 1 / 16
    """How far the signal moves, as a share of the window."""
    stretch: float = 0
    """The log of the factor on its speed. Within the window the speed also wavers by as much."""
    gain: float = 0
    """The log of the factor on its values."""
    offset: float = 0
    """What is added to a channel, in that channel's standard deviations."""
    inverts: bool = False
    """Whether half of the samples change their sign."""
    loudness_db: float = 0
    """For sound: the change of its level, and of the balance between its low and high bands."""
    hiss: bool = False
    """For sound: whether half of the samples get a microphone's noise, which digital silence lacks."""


_SHIFTED = Augmentation(title="shifts")
_STRETCHED = Augmentation(title="shifts and changes of speed", shift=0.1, stretch=0.2, gain=0.2)
_RESCALED = replace(_STRETCHED, title="shifts and changes of speed, gain and offset", gain=0.5, offset=1)
_INVERTED = replace(_RESCALED, title="shifts and changes of speed, gain, offset and sign", inverts=True)
FOR_SIGNALS = (_SHIFTED, _STRETCHED, _RESCALED, _INVERTED)
"""The first is the default, and each later one takes its place only by validating better."""

_LIVE = Augmentation(title="shifts, noise and changes of level", shift=0.1, loudness_db=10, hiss=True)
FOR_SOUND = (replace(_LIVE, title="shifts, noise and changes of level and speed", stretch=0.2), _LIVE, _SHIFTED)
"""The default is what a live microphone and another speaker do to a clip."""
