"""A whole network as the program of one engine."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ....core.graph import INPUT
from ....core.layers import Weighted
from ....targets.resources import Resources
from ..core_plan import LayerWork, Plan, score_range
from ..memories import Memories
from ..spram import FLASH_WORD_CYCLES, LOAD_SPRAMS
from .estimates import engine_resources
from .memory import EngineMemory
from .program import Program
from .schedule import Pass

_RESET_PATH_CYCLES = 4


@dataclass(frozen=True, eq=False)
class EnginePlan(Plan):
    """The layers take turns on one array, so its size follows the rate and not the network's depth."""

    program: Program
    memory: EngineMemory

    architecture: ClassVar[str] = "engine"
    takes_turns: ClassVar[bool] = True

    @cached_property
    def lanes(self) -> dict[str, int]:
        schedule = self.program.schedule
        lanes = dict.fromkeys(self.streamed, schedule.array.pe)
        return lanes | {INPUT: schedule.intake.lanes, self.network.graph.output: 1}

    @cached_property
    def streamed(self) -> list[str]:
        return [routine.name for routine in self.program.schedule.array.routines]

    @cached_property
    def memories(self) -> Memories:
        return self.memory.memories

    @cached_property
    def resources(self) -> Resources:
        return engine_resources(self.program, self.memory, score_range(self.network).bits)

    @cached_property
    def layer_resources(self) -> dict[str, Resources]:
        return {}

    @cached_property
    def layer_work(self) -> dict[str, LayerWork]:
        schedule = self.program.schedule
        return {
            routine.layer.name: LayerWork(
                schedule.array.pe if routine.depthwise else self.multipliers,
                sum(cycles for each, cycles in self._pass_cycles.items() if each.routine is routine),
            )
            for routine in schedule.array.routines
        }

    @cached_property
    def multipliers(self) -> int:
        return self.program.schedule.array.multipliers

    @property
    def products(self) -> int:
        """The rows and columns that a fused max-pool drops are never computed."""
        return sum(each.products for each in self.program.schedule.array.routines if isinstance(each.layer, Weighted))

    # The program's way into the chip

    @cached_property
    def load_words(self) -> int:
        return LOAD_SPRAMS * self.program.streaming_row if self.memory.is_spram else 0

    @cached_property
    def streamed_words(self) -> int:
        return LOAD_SPRAMS * self.program.streamed_words

    def load_image(self) -> NDArray[np.uint16]:
        return self.program.image.view("<u2")[: self.load_words + self.streamed_words]

    # The timing

    @cached_property
    def cycles_per_image(self) -> int:
        return self.program.schedule.intake.cycles + sum(self._pass_cycles.values())

    @cached_property
    def _pass_cycles(self) -> dict[Pass, int]:
        """The program's last `streamed_words` fetches each wait for a word from outside."""
        schedule = self.program.schedule
        wait = LOAD_SPRAMS * FLASH_WORD_CYCLES + schedule.settling_cycles
        cycles = {}
        waits_left = self.program.streamed_words
        for each in reversed(schedule.passes):
            waits = min(waits_left, schedule.words(each))
            cycles[each] = schedule.cycles(each) + waits * wait
            waits_left -= waits
        return cycles

    @cached_property
    def reset_hold(self) -> int:
        return self.program.schedule.pause_cycles

    @cached_property
    def reset_cycles(self) -> int:
        return self.reset_hold + _RESET_PATH_CYCLES

    @cached_property
    def longest_wait(self) -> int:
        return self.reset_cycles + 2 * self.cycles_per_image
