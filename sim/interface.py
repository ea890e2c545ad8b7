"""What a bench must know of a core. It travels with the bench as `bench.json`."""

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from ..core.errors import BadInput
from ..core.graph import INPUT
from ..rtl.plan.core_plan import Plan, input_value_bytes

Identifier = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_]+\Z")]
"""Names go into Verilog as they are, so a file that has any other is refused."""


class Probe(NamedTuple):
    """A layer's output stream, which a bench can watch."""

    name: Identifier
    lanes: int
    beats: int
    """The beats for one image."""


class Interface(msgspec.Struct, frozen=True, kw_only=True, rename={"score_count": "classes", "probes": "stages"}):
    name: Identifier
    input_lanes: int
    input_beats: int
    input_value_bytes: int = 1
    score_count: int
    cycles_per_image: int
    longest_wait: int
    """A core that owes scores and is silent for longer than this hangs."""
    load_words: int = 0
    probes: tuple[Probe, ...] = ()
    """Only our own cores have these."""
    reset_cycles: int = 0

    @classmethod
    def of(cls, plan: Plan, name: str) -> Interface:
        return cls(
            name=name,
            input_lanes=plan.lanes[INPUT],
            input_beats=plan.beats(INPUT),
            input_value_bytes=input_value_bytes(plan.network),
            score_count=plan.network.graph.score_count,
            cycles_per_image=plan.cycles_per_image,
            longest_wait=plan.longest_wait,
            load_words=plan.load_words,
            probes=tuple(Probe(layer, plan.lanes[layer], plan.beats(layer)) for layer in plan.streamed),
            reset_cycles=plan.reset_cycles,
        )

    @classmethod
    def read(cls, path: Path) -> Interface:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BadInput(f"{path} is damaged; write the folder again with `evo-export rtl`") from error

    def write(self, path: Path) -> None:
        path.write_bytes(msgspec.json.encode(self) + b"\n")

    @property
    def template_values(self) -> dict[str, object]:
        return msgspec.structs.asdict(self)
