"""What a search is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..core.layers import Kernel
from ..core.network import FloatNetwork
from .dispatcher import Dispatcher
from .genome import SHAPES
from .published import PublishedMethod
from .schedule import Budget
from .spaces import Limits


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """Without a `template` or an `ancestor`, any chain of layers may be built."""

    template: str | None = None
    """The name of the template whose variants are searched, as `--net` gives it."""
    ancestor: FloatNetwork | None = None
    """The user's trained net, from which every candidate is cut."""
    shapes: Sequence[Kernel] = SHAPES
    """The shapes that a kernel may have."""
    limits: Limits = field(default_factory=Limits)
    budget: Budget = field(default_factory=Budget)
    method: PublishedMethod | Callable[[Dispatcher], None] | None = None
    """The default is successive halving. A function in its place trains its nets through the dispatcher."""
    seed: int = 0
