"""What a bench must know of a core. It travels with the bench as `bench.json`."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from ..core.errors import BadInput
from ..core.graph import INPUT
from ..rtl.plan.core_plan import Plan


class Stage(NamedTuple):
    name: str
    lanes: int
    beats: int
    """For one image."""


@dataclass(frozen=True)
class Interface:
    name: str
    input_lanes: int
    input_beats: int
    classes: int
    cycles_per_image: int
    longest_wait: int
    """A core that owes scores and is silent for longer than this hangs."""
    load_words: int = 0
    stages: tuple[Stage, ...] = ()
    """The layers whose outputs can be probed."""
    reset_cycles: int = 0

    def __post_init__(self) -> None:
        """These go into Verilog as they are."""
        names, numbers = [self.name], [value for key, value in vars(self).items() if key not in ("name", "stages")]
        for stage in self.stages:
            names, numbers = [*names, stage.name], [*numbers, *stage[1:]]
        if not all(re.fullmatch(r"\w+", name, re.ASCII) for name in names) or {*map(type, numbers)} != {int}:
            raise ValueError("a name is no identifier, or a size no whole number")

    @classmethod
    def of(cls, plan: Plan, name: str) -> "Interface":
        graph = plan.network.graph
        stages = tuple(Stage(name, plan.lanes[name], plan.beats(name)) for name in plan.streamed)
        timing = plan.cycles_per_image, plan.longest_wait, plan.load_words
        return cls(name, plan.lanes[INPUT], plan.beats(INPUT), graph.score_count, *timing, stages, plan.reset_cycles)

    @classmethod
    def read(cls, path: Path) -> "Interface":
        try:
            fields = json.loads(path.read_bytes())
            return cls(**fields | {"stages": tuple(Stage(*stage) for stage in fields["stages"])})
        except (ValueError, TypeError, KeyError) as error:
            raise BadInput(f"{path} is damaged; write the folder again with `evo-export rtl`") from error

    def to_json(self) -> str:
        return json.dumps(asdict(self)) + "\n"
