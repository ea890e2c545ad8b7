"""Where trainings run: in one process for each core, or on a Dask cluster. Each worker receives the data once."""

import asyncio
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from loky import BrokenProcessPool, ProcessPoolExecutor

from ..core.errors import BadInput, MissingTool, ToolFailed
from ..core.programs import cores
from ..train.dataset import Dataset
from .journal import Evaluation
from .training import Job, warm_up

# glibc would hand each step's activations back to the kernel and fault them in again, a fifth of the time.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 28), "MALLOC_TRIM_THRESHOLD_": str(1 << 28)}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_WORKER_BYTES = 700_000_000
_WORKERS_PER_GPU = 4
_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60

_datasets: dict[str, Dataset] = {}
_one_at_a_time = threading.Lock()  # torch has one random state for all threads


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Job], Future[Evaluation]]
    count: Callable[[], int]
    """A cluster's workers come and go."""
    lost: tuple[type[Exception], ...] = ()
    """What a job raises when it has taken several workers down with it."""


@contextmanager
def local_workers(dataset: Dataset) -> Iterator[Workers]:
    """One for each core, as far as half of the memory holds them."""
    each = _WORKER_BYTES + 2 * sum(part.images.nbytes for part in (dataset.train, dataset.validation, dataset.test))
    count = max(1, min(cores(), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 // each))
    count = min(count, _WORKERS_PER_GPU * torch.cuda.device_count() or count)
    pool = ProcessPoolExecutor(
        count, initializer=_start, initargs=(dataset, os.getpid()), env=_KEEP_FREED_MEMORY | _ONE_THREAD
    )
    try:
        for ready in [pool.submit(os.getpid) for _ in range(count)]:
            ready.result()
        yield Workers(lambda job: pool.submit(_run, "local", job), lambda: count)
    except BrokenProcessPool as error:
        raise ToolFailed(
            "a training process was killed, most likely for lack of memory; the same command carries on"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def cluster_workers(dataset: Dataset, address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker, WorkerPlugin
    except ImportError as error:
        raise MissingTool('--scheduler needs Dask; install evo-export with its extra, as ".[cluster]"') from error

    class Delivery(WorkerPlugin):
        """The scheduler hands a plugin to each worker once, also to one that joins later."""

        def __init__(self) -> None:
            self.name, self.dataset = f"evo-export-{uuid.uuid4()}", dataset

        async def setup(self, worker: Any) -> None:
            _receive(self.name, self.dataset)
            await asyncio.to_thread(warm_up)

        def teardown(self, worker: Any) -> None:
            _receive(self.name, None)

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(
            f"no Dask scheduler answers at {address}; give the address that `dask scheduler` prints"
        ) from error
    delivery, last_seen = Delivery(), time.monotonic()

    def count() -> int:
        nonlocal last_seen
        with suppress(OSError):
            if client.status == "running" and (workers := len(client.nthreads())):
                last_seen = time.monotonic()
                return workers
        if time.monotonic() - last_seen > _SECONDS_FOR_A_WORKER:
            raise ToolFailed(f"the cluster at {address} has no workers; start some, and the same command carries on")
        return 0

    with client:
        while not count():
            time.sleep(0.2)
        try:
            client.register_plugin(delivery)
        except ImportError as error:
            raise MissingTool(
                f"the cluster lacks {error.name}; install this evo-export on all of its machines"
            ) from error
        try:
            pool = client.get_executor(pure=False)
            yield Workers(lambda job: pool.submit(_run, delivery.name, job), count, (KilledWorker,))
        except CancelledError as error:
            raise ToolFailed(f"lost the scheduler at {address}; the same command carries on") from error
        finally:
            with suppress(OSError):
                if client.status == "running":
                    client.unregister_worker_plugin(delivery.name)


def _receive(key: str, dataset: Dataset | None) -> None:
    if dataset is None:
        _datasets.pop(key, None)
    else:
        _datasets[key] = dataset


def _run(key: str, job: Job) -> Evaluation:
    def stop_if_abandoned(done: float) -> None:
        if key not in _datasets:
            raise ToolFailed("the search has ended")

    with _one_at_a_time:
        torch.set_num_threads(1)
        return job.run(_datasets[key], stop_if_abandoned)


def _start(dataset: Dataset, parent: int) -> None:
    _receive("local", dataset)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C and stops us
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    warm_up()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
