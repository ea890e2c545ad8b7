"""A small net's step is hundreds of tiny kernels. A GPU runs them many times faster than Python can launch them."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from .modules import SETTLED_BATCHES

_MOST_QUEUED = 4  # steps; a schedule that goes by the clock must not run ahead of the GPU


class Replayed:
    """Records a step as a CUDA graph once it has stopped changing. Its inputs must keep their shapes."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step, self._calls, self._graph = step, 0, torch.cuda.CUDAGraph()

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if self._calls <= SETTLED_BATCHES:
            return self._step(*inputs)
        if self._calls == SETTLED_BATCHES + 1:
            self._inputs = [each.clone() for each in inputs]
            stream = _recording_stream(inputs[0].device)
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._result = self._step(*self._inputs)
        for recorded, given in zip(self._inputs, inputs, strict=True):
            recorded.copy_(given)
        self._graph.replay()
        if self._calls % _MOST_QUEUED == 0:
            torch.cuda.current_stream().synchronize()
        return self._result


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """torch's own is on whichever GPU recorded first."""
    return torch.cuda.Stream(device)
