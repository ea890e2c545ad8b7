"""What a finished search gives back."""

from dataclasses import dataclass, field

from ..core.graph import Graph
from ..core.model import Model
from ..core.tasks import Metric
from .front import MULTIPLICATIONS, Axis
from .journal import Evaluation
from .spaces.objective import Design


@dataclass(frozen=True)
class Candidate:
    design: Design
    evaluation: Evaluation
    cost: float
    """The objective's cost. For a finalist it follows from what was measured."""

    @property
    def graph(self) -> Graph:
        return self.design.graph


@dataclass(frozen=True)
class Baseline:
    """The net that the results are shown beside: the user's own, or else the template that `train` would take."""

    name: str
    graph: Graph
    figures: dict[str, float] = field(default_factory=dict)
    """What it scores on the validation split. A template is never trained as it is, and so has no figures."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    metric: Metric
    """The validation figure by which the front and its reference points were chosen."""
    axis: Axis = MULTIPLICATIONS
    trials: list[Candidate]
    semi_finalists: list[Candidate]
    finalists: list[Candidate]
    """A finalist that failed is left out."""
    references: dict[str, Model]
    """The keys are `ref1`, `ref2` and `ref3`. Two of them may have the same net."""
    baseline: Baseline
