"""The one place that tunes threads and the memory allocator."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager

_SPINS = 3000  # some microseconds; libgomp's own default is a hundred times as many
_LARGEST_REUSED_BYTES = 30_000_000  # glibc raises its threshold for mapping a block to at most 32 MiB
_WORKER_HEAP_BYTES = 1 << 28
_CACHED_CONVOLUTIONS = 256

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each step's activations back to the kernel and fault them in again, a fifth of the time.
    "MALLOC_MMAP_THRESHOLD_": str(_WORKER_HEAP_BYTES),
    "MALLOC_TRIM_THRESHOLD_": str(_WORKER_HEAP_BYTES),
    # oneDNN would keep the code of a thousand convolutions, though each trial has new shapes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": str(_CACHED_CONVOLUTIONS),
    "LRU_CACHE_CAPACITY": str(_CACHED_CONVOLUTIONS),
    # loky would take the memory that is kept for a leak, and restart the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}
"""The variables of a process that trains on one core, beside others that do the same."""


def limit_spinning() -> None:
    """Makes torch's threads sleep soon when they wait for each other. It only works before torch is imported.

    They would spin for milliseconds, which on a busy machine makes training up to twenty times slower.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))


def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones and does not fault their pages in again."""
    bytes(_LARGEST_REUSED_BYTES)


def release_freed_memory() -> None:
    """Hands back what glibc has kept of a finished piece of work, before other processes need the room."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def one_thread(library: str | None = None) -> AbstractContextManager[object]:
    """Holds the thread pools of `blas` or `openmp`, or by default both, to one thread within the block."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, library)


def train_on_one_thread() -> None:
    """For a worker that may not have been started with `WORKER_ENVIRONMENT`, as on a cluster."""
    import torch

    torch.set_num_threads(1)
