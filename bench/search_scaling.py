"""Trials a minute on a Dask cluster of one worker and of two, on this machine.

python bench/search_scaling.py fashion-mnist 60000 [--evaluations 24]
"""

import argparse

from distributed import LocalCluster
from evo_export.data import load_dataset
from evo_export.search import Budget, Limits, SearchSettings, evolve
from evo_export.search.dispatcher import Dispatcher
from evo_export.search.halving import SuccessiveHalving


class Timed(Exception):
    """Ends the search after its trials."""


def trials_alone(dispatcher: Dispatcher) -> None:
    began = dispatcher.schedule.elapsed
    SuccessiveHalving(dispatcher, aims_at_ceiling=True).run_trials()
    raise Timed(60 * dispatcher.schedule.trials / (dispatcher.schedule.elapsed - began))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("mults", type=int)
    parser.add_argument("--evaluations", type=int, default=24)
    options = parser.parse_args()
    dataset = load_dataset(options.data)
    rates = []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            budget = Budget.from_options(None, options.evaluations)
            settings = SearchSettings(limits=Limits(options.mults), budget=budget, method=trials_alone)
            try:
                evolve(dataset, settings, scheduler=cluster.scheduler_address)
            except Timed as timed:
                rates.append(timed.args[0])
        print(f"{workers} workers: {rates[-1]:.1f} trials a minute, {rates[-1] / rates[0]:.2f} times one's", flush=True)


if __name__ == "__main__":
    main()
