"""Lays the facts out as sections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from plotly.offline import get_plotlyjs

from ..core.layers import Conv
from ..core.model import Model
from ..core.system.templates import render
from ..core.tasks import Scores
from ..data.dataset import Dataset
from ..targets.boards import Board
from ..targets.processors import Processor
from ..targets.resources import RESOURCE_NAMES
from .charts import Record, front_chart, progress_chart, pruning_chart, search_metric
from .outputs import headline, output_sections
from .signals import sample_noun, signal_figures
from .weights import bins_chart, has_evolved_bins


class CheckOutcome(NamedTuple):
    check: str
    outcome: Literal["passed", "failed", "not run"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    name: str
    model: Model
    dataset: Dataset
    scores: Scores
    """These are the integer network's scores on the test split."""
    info: Record
    """This is the `info` command's result."""
    board: Board | Processor
    checks: Sequence[CheckOutcome]
    built: Record | None = None
    """This is the result of `bitstream` or `c`, if it ran."""
    search: Record | None = None
    pruning: Record | None = None


def report_html(facts: Facts) -> str:
    model = facts.model
    graph = model.network.graph
    charts = {f"bins-{layer.name}": bins_chart(model, layer) for layer in graph.weighted()}
    capacity = facts.board.capacity if isinstance(facts.board, Board) else None
    if facts.search:
        charts["front"] = front_chart(facts.search)
        charts["progress"] = progress_chart(facts.search)
    if facts.pruning:
        charts["pruning"] = pruning_chart(facts.pruning, facts.dataset.metric)
    return render(
        __package__,
        "report.html",
        **vars(facts),
        headline=headline(model, facts.dataset, facts.scores),
        outputs=output_sections(model, facts.dataset, facts.scores),
        search_metric=search_metric(facts.search) if facts.search else None,
        kernels={layer.name: Counter(layer.kernels) for layer in graph.layers if isinstance(layer, Conv)},
        evolved_layers=[layer.name for layer in graph.weighted() if has_evolved_bins(model, layer)],
        resources={kind: name for kind, name in RESOURCE_NAMES.items() if capacity and getattr(capacity, kind)},
        is_processor=capacity is None,
        sample=sample_noun(model.network),
        signal=signal_figures(model.network, facts.info["plan"]["images_per_s"] if "plan" in facts.info else None),
        charts=charts,
        plotly=get_plotlyjs(),
    )
