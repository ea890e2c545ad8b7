"""Holds a library to the golden model, and on a processor measures it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.checks import require_equal
from ..core.encoding import Codes, Numbers, Sound
from ..core.errors import CheckFailed
from ..core.network import Network
from ..core.sound import Samples
from ..core.system.files import scratch_folder
from ..targets.processors import Processor
from .project import Library
from .running import Runner

_ENCODED_SAMPLES = 8


class Measured(NamedTuple):
    instructions: int
    """The most that any of the inputs took."""
    ram_bytes: int
    """The input, the scores, the workspace and the stack."""
    flash_bytes: int
    front_end_instructions: int | None
    """What the sound front end takes for a whole window."""


def check_library(
    library: Library,
    codes: Codes,
    processor: Processor | None = None,
    flags: Sequence[str] = (),
    sounds: Samples | None = None,
) -> Measured | None:
    """Raises unless the C gives the golden model's integers. Only on a processor is there anything to measure.

    `sounds` are windows of the user's own, on which a sound front end is checked too.
    """
    network = library.network
    backend = f"The C on {processor.name}" if processor else "The C"
    values = _values_to_encode(network, codes)
    if values is not None and sounds is not None:
        values = np.concatenate([sounds, values])
    with scratch_folder() as scratch:
        runner = Runner(library, scratch, processor, flags)
        outcome = runner.run(codes, values)
        require_equal(backend, network, codes, outcome.scores, lambda image: runner.trace(codes[image]).maps)
    if values is not None and not np.array_equal(outcome.codes, network.encode(values)):
        raise CheckFailed(f"{backend} makes other input codes than the golden model does")
    if outcome.wrong_in_self_test:
        raise CheckFailed(f"{backend} fails its own self-test")
    if outcome.overwritten_bytes:
        raise CheckFailed(f"{backend} writes outside its workspace")
    return processor and Measured(
        instructions=int(outcome.instructions.max()),
        ram_bytes=library.plan.buffer_bytes + outcome.stack_bytes,
        flash_bytes=outcome.flash_bytes,
        front_end_instructions=outcome.encoding_instructions if library.plan.sound else None,
    )


def _values_to_encode(network: Network, codes: Codes) -> NDArray[Any] | None:
    """Seeded values in the user's units that try the encoding's edges. Pixels need no encoding."""
    random = np.random.default_rng(0)
    encoding = network.encoding
    if isinstance(encoding, Sound):
        # Noise and tones, each from a few steps to past full scale.
        levels = np.geomspace(2, 1 << 17, _ENCODED_SAMPLES)[:, None]
        tones = np.sin(random.uniform(0, np.pi, levels.shape) * np.arange(encoding.window))
        tones[::2] = random.uniform(-1, 1, tones[::2].shape)
        tones[0, : encoding.front_end.frame_length] = 0
        return np.rint(levels * tones).clip(-(1 << 15), (1 << 15) - 1).astype(np.int16)
    if isinstance(encoding, Numbers):
        some = codes[:_ENCODED_SAMPLES]
        steps = random.choice([0, 0.5, -0.5, 0.3, 0.7, -1e5, 1e5] + [np.nan] * bool(encoding.fill), some.shape)
        return encoding.decode(some) + steps * encoding.step
    return None
