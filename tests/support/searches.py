"""Searches whose trainings are formulas, and so take no time."""

import math
from concurrent.futures import Future

from evo_export.core.system.progress import silent
from evo_export.core.tasks.metrics import ACCURACY
from evo_export.search.dispatcher import Dispatcher
from evo_export.search.journal import Evaluation, Journal
from evo_export.search.schedule import Budget, Schedule
from evo_export.search.workers import Workers


def evaluated(job, loss, metric=ACCURACY):
    """The metric follows the loss, and an infinite loss is a failure."""
    if math.isinf(loss):
        return job.failure()
    value = 1 / (1 + loss) if metric.form == "share" else loss
    return Evaluation(job.round, job.number, job.genome, loss, {metric.key: value}, epochs=1)


def instant_dispatcher(space, train, schedule=None, journal=None, metric=ACCURACY, progress=silent):
    schedule = schedule or Schedule(Budget(math.inf), 2, 50_000)

    def submit(job):
        future = Future()
        future.set_result(train(job))
        return future

    workers = Workers(submit, lambda: schedule.workers)
    return Dispatcher(space, schedule, workers, journal or Journal.in_memory(), metric, 0, progress)
