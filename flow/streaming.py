"""What the commands need for a model that takes raw samples: inputs to check on, and a microphone's options."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Sound
from ..core.errors import BadInput
from ..core.model import Model
from ..core.streams import Stream
from ..core.tasks import Anomaly, Classify
from ..core.tasks.anomaly import FLAG
from ..core.vectors import STORED_VECTORS, synthetic_sound
from .inputs import MOST_SYNTHETIC_IMAGES, CheckInputs, Inputs
from .results import Row
from .shared_options import Listening

if TYPE_CHECKING:
    from ..fpga import Microphone
    from ..fpga.host import Heard

_SYNTHETIC_ANSWERS = 32


def take_hop(given: Inputs) -> Inputs:
    """`--hop` changes how often a streaming core answers, which training never depended on."""
    from ..data.layout import in_samples

    if given.reading.hop is not None and Stream.of(given.model.network):
        network = given.model.network
        rate = network.encoding.front_end.sample_rate if isinstance(network.encoding, Sound) else None
        encoding = replace(network.encoding, hop=in_samples(given.reading.hop, "--hop", rate, rate or 1))
        given.model = replace(given.model, network=replace(network, encoding=encoding))
    elif given.reading.hop is not None and given.data is None:
        raise BadInput(
            "this model takes whole samples, so --hop does nothing; make it with --window and --hop to stream"
        )
    return given


def hardware_inputs(given: Inputs, count: int | None, default: int) -> CheckInputs:
    """For a streaming core, the windows of one stream: the test samples end to end, and then synthetic ones."""
    stream = Stream.of(given.model.network)
    if not stream:
        return given.to_check(count, default)
    count = count or (_SYNTHETIC_ANSWERS if given.data is None else default)
    if count > MOST_SYNTHETIC_IMAGES:
        raise BadInput(f"for a stream, --images counts answers, and can be at most {MOST_SYNTHETIC_IMAGES:,}")
    if given.data is None:
        return CheckInputs(stream.synthetic(max(count, STORED_VECTORS)), count)
    if isinstance(given.model.network.encoding, Sound):
        recordings = sound_on_test(given)
    else:
        recordings = stream.values_of(given.to_check(count, None).images[:count])
    real = stream.samples(stream.played(recordings, count))
    synthetic = stream.samples(stream.synthetic(STORED_VECTORS))
    return CheckInputs(stream.played(np.concatenate([real, synthetic]), count + STORED_VECTORS), count)


def sound_on_test(given: Inputs) -> NDArray[np.int16]:
    """The samples of the test split's windows."""
    sound = given.test_data.test_sound
    if sound is None:
        raise BadInput(f"{given.test_data.name} holds features and no samples; pass the recordings' path")
    return sound


def sound_to_check(given: Inputs, count: int | None) -> CheckInputs:
    """Like `Inputs.to_check`, with windows of samples in place of codes."""
    encoding = given.model.network.encoding
    assert isinstance(encoding, Sound)

    def synthetic(windows: int) -> NDArray[np.int16]:
        return synthetic_sound(windows * encoding.window, encoding.front_end.frame_length).reshape(windows, -1)

    if given.data is None:
        inputs = given.to_check(count, None)
        return CheckInputs(synthetic(len(inputs.images)), inputs.count)
    real = sound_on_test(given)[:count]
    return CheckInputs(np.concatenate([real, synthetic(STORED_VECTORS)]), len(real))


def microphone_of(options: Listening, model: Model) -> Microphone | None:
    from ..data.signals.recording import names_background
    from ..fpga import Microphone

    if options.source != "i2s":
        options.refuse("pins", "gain", "threshold", because="is for --source i2s")
        return None
    if not isinstance(model.network.encoding, Sound):
        raise BadInput("--source i2s needs a model that was made from sound; leave it out")
    pins = options.pins.split(",") if isinstance(options.pins, str) else options.pins or ()
    levels: dict[str, Any] = {f"{name}_db": value for name, value in options.named("gain", "threshold").items()}
    classes = model.task.classes if isinstance(model.task, Classify) else ()
    return Microphone(
        pins=tuple(str(pin).strip() for pin in pins),
        background=tuple(number for number, name in enumerate(classes) if names_background(name)),
        flag=FLAG if isinstance(model.task, Anomaly) else None,
        **levels,
    )


class Announcer(NamedTuple):
    """Tells the user of each detection as it comes, and keeps it."""

    model: Model
    given: Inputs
    detections: list[Row]

    def __call__(self, heard: Heard) -> None:
        if not heard.is_detection:
            return
        seconds = self.seconds(heard)
        (answer,) = self.model.decode(np.array([heard.scores]))
        self.detections.append({"seconds": round(seconds, 3)} | answer)
        self.given.progress(f"Heard at {seconds:.2f} s: {', '.join(map(str, answer.values()))}")

    def seconds(self, heard: Heard) -> float:
        """From the start of listening to the end of this answer's window."""
        encoding = self.model.network.encoding
        stream = Stream.of(self.model.network)
        assert stream and isinstance(encoding, Sound)
        return stream.samples_for(heard.hop + 1) / encoding.front_end.sample_rate

    def follow(self, answers: Iterable[Heard], seconds: float | None) -> None:
        """Without `seconds`, it goes on until Ctrl-C."""
        self.given.progress("Listening" if seconds else "Listening, until Ctrl-C")
        with suppress(KeyboardInterrupt):
            for heard in answers:
                self(heard)
                if seconds and self.seconds(heard) >= seconds:
                    return
