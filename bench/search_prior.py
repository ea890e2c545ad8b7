"""Measures the trials that a short search starts from, as lines for `search/prior.jsonl`.

python bench/search_prior.py DATA FEWEST_MULTS MOST_MULTS TRIALS [--journal FILE]

Only validation data is scored. A stopped run carries on from its journal.
"""

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from evo_export.core.system.progress import silent
from evo_export.data import load_dataset
from evo_export.search.breeding import Breeder
from evo_export.search.dispatcher import Dispatcher
from evo_export.search.finals import best_recipe
from evo_export.search.genome import Genome
from evo_export.search.journal import open_journal
from evo_export.search.schedule import Budget, Schedule
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.search.workers import local_workers
from threadpoolctl import threadpool_limits

SAMPLES_PER_TRIAL = 100_000
RANDOM_SHARE = 0.25
BATCH = 10


def proposals(dispatcher: Dispatcher, breeder: Breeder, trials: int, proposed: Sequence[Genome]) -> list[Genome]:
    """Random nets and their mutants at first, so that the bad regions are known too."""
    space = dispatcher.space
    rng = np.random.default_rng([len(proposed), space.limits.max_mults])
    ceilings = np.exp(rng.uniform(math.log(breeder.fewest_mults), math.log(space.limits.max_mults), BATCH)).tolist()
    if len(proposed) >= RANDOM_SHARE * trials:
        return breeder.bred(list(dispatcher.journal.of("trial").values()), ceilings, proposed, caution=-1, rng=rng)
    nets = [space.random(rng, ceiling) for ceiling in ceilings]
    for _ in range(4):
        nets = [space.normalised(space.mutate(net, rng)) if rng.random() < 0.6 else net for net in nets]
    return [space.sized(net, ceiling, rng) for net, ceiling in zip(nets, ceilings, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    for name in ("fewest", "most", "trials"):
        parser.add_argument(name, type=int)
    parser.add_argument("--journal", type=Path, default=Path("runs/prior.journal"))
    options = parser.parse_args()
    dataset = load_dataset(options.data)
    space = OpenSpace(dataset.shape, dataset.task.width, Limits(options.most))
    count = len(dataset.train.targets)
    recipe = replace(best_recipe(space, SAMPLES_PER_TRIAL / count), augment=False)
    breeder = Breeder(space, options.fewest)
    path = options.journal.with_stem(f"{options.journal.stem}-{dataset.sha256[:8]}")
    with open_journal(path) as journal, local_workers(dataset) as workers, threadpool_limits(1):
        schedule = Schedule(Budget(math.inf, options.trials), workers.count(), count)
        dispatcher = Dispatcher(space, schedule, workers, journal, dataset.metric, seed=0, progress=silent)
        proposed = [each.genome for each in journal.evaluations]
        while len(proposed) < options.trials:
            for genome in proposals(dispatcher, breeder, options.trials, proposed):
                dispatcher.submit(len(proposed), genome, recipe)
                proposed.append(genome)
        dispatcher.wait_for_all()
        for each in journal.of("trial").values():
            if not each.failed:
                facts = [dataset.name, dataset.shape, round(each.loss, 4), each.genome.to_plain()]
                print(json.dumps(facts, separators=(",", ":")))


if __name__ == "__main__":
    main()
