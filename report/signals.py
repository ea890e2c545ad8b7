"""What a report says of a model that reads a signal, in a signal's own terms."""

from ..core.encoding import Sound
from ..core.network import Network
from ..data.summary import counted


def sample_noun(network: Network) -> str:
    """To someone with a sensor, a sample is one of its readings."""
    shape = network.graph.input_shape
    return "window" if isinstance(network.encoding, Sound) or shape.height == 1 < shape.width else "sample"


def signal_figures(network: Network, windows_per_s: float | None) -> dict[str, str]:
    """Each figure under its title. `windows_per_s` is the planned rate, if the network fits the board."""
    encoding = network.encoding
    if isinstance(encoding, Sound):
        return _sound_figures(encoding)
    if sample_noun(network) != "window":
        return {}
    shape = network.graph.input_shape
    figures = {"in a window": counted(shape.width, "step"), "at each step": counted(shape.channels, "channel")}
    if encoding.hop:
        figures["between two answers"] = counted(encoding.hop, "step")
    if encoding.hop and windows_per_s:
        figures["is the fastest sensor that the network keeps up with, planned"] = _hertz(windows_per_s * encoding.hop)
    return figures


def _sound_figures(sound: Sound) -> dict[str, str]:
    front_end = sound.front_end
    rate = front_end.sample_rate

    def duration(samples: int) -> str:
        return f"{1000 * samples / rate:,.0f} ms"

    return {
        f"of sound at {_hertz(rate)} in a window": duration(sound.window),
        "between two answers to a stream": duration(sound.frames_per_hop * front_end.frame_step),
        f"of {duration(front_end.frame_length)}, one every {duration(front_end.frame_step)}": counted(
            sound.shape.width, "frame"
        ),
        "in each frame": counted(front_end.bands, "mel band"),
        "multiplications in the front end for one window on its own": f"{sound.mults:,}",
        "for each second of a stream, whose windows share frames": (
            f"{front_end.frame_mults * rate // front_end.frame_step:,}"
        ),
    }


def _hertz(rate: float) -> str:
    if rate < 1000:
        return f"{rate:.3g} Hz"
    return f"{rate / 1000:,.4g} kHz" if rate < 1e6 else f"{rate / 1e6:,.3g} MHz"
