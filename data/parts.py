"""One part of a dataset's split."""

from typing import NamedTuple

from ..core.encoding import Scaled
from ..core.network import Integers
from ..core.tasks import Targets


class Samples(NamedTuple):
    inputs: Scaled
    """These are scaled but not rounded, as the float network reads them."""
    targets: Targets

    def take(self, indices: Integers | slice) -> Samples:
        return Samples(self.inputs[indices], self.targets[indices])
