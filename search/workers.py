"""Trainings in one process for each core. Each process receives the data once."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from loky import BrokenProcessPool, ProcessPoolExecutor
from torch.nn import functional

from ..core import golden
from ..core.errors import ToolFailed
from ..core.graph import Graph
from ..core.model import Model
from ..core.programs import cores
from ..quant import Method, Quantisation, quantised_model
from ..train.dataset import Dataset
from ..train.inference import float_scores
from ..train.loop import Recipe, fit

# glibc would hand each step's activations back to the kernel and fault them in again, a fifth of the time.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 28), "MALLOC_TRIM_THRESHOLD_": str(1 << 28)}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_TRIAL_VALIDATION_IMAGES = 3000
_WORKER_BYTES = 700_000_000
_QUICK = Quantisation(method=Method(evolve=False))

_dataset: Dataset


@dataclass(frozen=True)
class Trial:
    """A short training's result on validation data, in float."""

    graph: Graph
    loss: float
    accuracy: float
    epochs: float


@dataclass(frozen=True)
class Finalist:
    model: Model
    epochs: float


def worker_count(dataset: Dataset) -> int:
    """One for each core, as far as half of the memory holds them."""
    each = _WORKER_BYTES + 2 * sum(part.images.nbytes for part in (dataset.train, dataset.validation, dataset.test))
    return max(1, min(cores(), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 // each))


@contextmanager
def worker_pool(dataset: Dataset, count: int) -> Iterator[Executor]:
    pool = ProcessPoolExecutor(
        count, initializer=_start, initargs=(dataset, os.getpid()), env=_KEEP_FREED_MEMORY | _ONE_THREAD
    )
    try:
        yield pool
    except BrokenProcessPool as error:
        raise ToolFailed("a training process was killed, most likely for lack of memory; lower --max-mults") from error
    finally:
        pool.shutdown(kill_workers=True)


def _start(dataset: Dataset, parent: int) -> None:
    global _dataset
    _dataset = dataset
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C and stops us
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def try_out(graph: Graph, recipe: Recipe, seed: int) -> Trial:
    trained = fit(graph, _dataset, recipe, seed=seed)
    images, labels = _dataset.validation.take(slice(_TRIAL_VALIDATION_IMAGES))
    scores = float_scores(trained.network, images)
    loss = functional.cross_entropy(torch.from_numpy(scores), torch.from_numpy(labels))
    return Trial(graph, float(loss), golden.accuracy(scores, labels), trained.epochs)


def finish(graph: Graph, recipe: Recipe, seed: int) -> Finalist:
    trained = fit(graph, _dataset, recipe, seed=seed)
    return Finalist(quantised_model(trained.network, _dataset, seed, _QUICK), trained.epochs)
