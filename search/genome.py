"""The thesis's genome, a shape for each kernel, with further genes for what lies between the layers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.layers import Kernel

# Neighbours nest, so a layer sorted this way trains in few calls and fills a MAC array's lanes.
SHAPES = ((5, 1), (3, 1), (1, 1), (1, 3), (3, 3), (1, 5), (3, 5), (5, 3), (5, 5))
SQUARES = ((1, 1), (3, 3), (5, 5))
_PLACES = {shape: place for place, shape in enumerate(SHAPES)}


@dataclass(frozen=True)
class Stage:
    """A convolution. A net trained from scratch does not depend on the order of its kernels, so they are sorted."""

    kernels: tuple[Kernel, ...]
    depthwise: bool = False
    stride: bool = False
    pool: bool = False

    def __post_init__(self) -> None:
        ordered = sorted(self.kernels, key=lambda kernel: (_PLACES.get(kernel, len(SHAPES)), kernel))
        object.__setattr__(self, "kernels", tuple(ordered))

    def resized(self, width: int) -> "Stage":
        """The same shapes in the same proportions."""
        count = len(self.kernels)
        if width == count:
            return self
        return replace(self, kernels=tuple(self.kernels[(2 * i + 1) * count // (2 * width)] for i in range(width)))


@dataclass(frozen=True)
class Genome:
    stages: tuple[Stage, ...]
    units: tuple[int, ...]
    """Of each hidden dense layer."""

    @property
    def kernel_count(self) -> int:
        return sum(len(stage.kernels) for stage in self.stages)

    def with_stage(self, index: int, *stages: Stage) -> "Genome":
        return replace(self, stages=(*self.stages[:index], *stages, *self.stages[index + 1 :]))

    def with_units(self, index: int, units: int) -> "Genome":
        return replace(self, units=(*self.units[:index], units, *self.units[index + 1 :]))

    def to_plain(self) -> list[Any]:
        stages = [vars(stage) | {"kernels": list(Counter(stage.kernels).items())} for stage in self.stages]
        return [stages, self.units]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> "Genome":
        def kernels(counts: list[Any]) -> tuple[Kernel, ...]:
            return tuple((height, width) for (height, width), count in counts for _ in range(count))

        stages, units = plain
        return cls(tuple(Stage(**stage | {"kernels": kernels(stage["kernels"])}) for stage in stages), tuple(units))


def drawn(options: Sequence[Any], count: int, rng: np.random.Generator) -> list[Any]:
    return [options[index] for index in rng.integers(len(options), size=count)]
