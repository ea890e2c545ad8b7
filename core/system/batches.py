"""Work on many samples, with a batch at a time on each core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from .programs import cores


def map_batches[Result](work: Callable[[NDArray[Any]], Result], samples: NDArray[Any], size: int) -> list[Result]:
    """The results are in the batches' order. `work` runs in threads, so it should release the GIL."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(work, (samples[start : start + size] for start in range(0, len(samples), size))))
