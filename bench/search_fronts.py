"""Our front beside other searches', at equal time on the same workers and with the same final recipe.

python bench/search_fronts.py fashion-mnist 60000 SECONDS [--images N] [--seeds 0 1 2] [--only NAME...] [--log FILE]

Hypervolume is the area above the front of test error against multiplications, with the cost on a log scale from a
tenth of the limit to the limit and the error from 0 to `--worst`, as a share of that box. A run that is in the log is
not repeated.
"""

import argparse
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
from evo_export.core import golden
from evo_export.core.costs import costs
from evo_export.data import load_dataset
from evo_export.search import Budget, Limits, PublishedMethod, SearchSettings, evolve
from evo_export.search.dispatcher import Dispatcher
from evo_export.search.finals import train_finalists
from evo_export.search.genome import SQUARES, ConvBlock, Genome
from evo_export.search.halving import SHORTLIST_STREAM, TRIAL_STREAM, SuccessiveHalving
from pymoo.indicators.hv import HV


class RandomSearch(SuccessiveHalving):
    """Our space, sampler and rounds, without evolution and without the surrogate."""

    def proposals(self, number: int, proposed: Sequence[Genome]) -> list[Genome]:
        rng = self.rng(TRIAL_STREAM, number)
        return [self.space.random(rng, self.trial_cost(number, rng))]

    def shortlist(self, ceilings: Sequence[float]) -> list[Genome]:
        left = [each.genome for each in sorted(self.trials, key=lambda each: each.loss)]
        chosen = []
        for ceiling in ceilings:
            within = [genome for genome in left if self.space.mults(genome) <= ceiling and genome not in chosen]
            chosen.append(within[0] if within else self.space.sized(left[0], ceiling, self.rng(SHORTLIST_STREAM, 0)))
        return chosen


class OptunaSearch(RandomSearch):
    """The same, with Optuna's multi-objective TPE choosing the nets."""

    def __init__(self, dispatcher: Dispatcher, **options: bool) -> None:
        super().__init__(dispatcher, **options)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            directions=["minimize"] * 2, sampler=optuna.samplers.TPESampler(seed=dispatcher.seed)
        )

    def proposals(self, number: int, proposed: Sequence[Genome]) -> list[Genome]:
        for each in self.trials:
            self.study.tell(each.number, [self.space.mults(each.genome), min(each.loss, 9)], skip_if_finished=True)
        trial = self.study.ask()
        blocks = []
        rng = self.rng(TRIAL_STREAM, number)
        for level in range(trial.suggest_int("levels", 2, 3)):
            mix = self.space.random_kernels(
                level, 6, np.random.default_rng(trial.suggest_categorical(f"mix{level}", range(12)))
            )
            width = trial.suggest_int(f"width{level}", 6 << level, 20 << level, log=True)
            strides = trial.suggest_categorical(f"stride{level}", [False, True])
            blocks.append(ConvBlock(mix, stride=strides, pool=not strides).resized(width))
            if trial.suggest_categorical(f"depthwise{level}", [False, True]):
                blocks.append(ConvBlock(((3, 3),), depthwise=True))
            if trial.suggest_categorical(f"skip{level}", [False, True]):
                blocks.append(ConvBlock(mix, skip=1))
        units = trial.suggest_int("units", 40, 300, log=True)
        genome = Genome(tuple(blocks), (units,), average=trial.suggest_categorical("average", [False, True]))
        share = min(1, trial.suggest_float("share", self.finalist_costs[-1] / self.ceiling, 2, log=True))
        return [self.space.sized(genome, self.ceiling * (share if number else 1), rng)]


def narrowed(dispatcher: Dispatcher) -> None:
    """The 3x3 net of two blocks and a dense layer, narrowed evenly to each finalist's cost, has all of the time."""
    design = Genome((ConvBlock(((3, 3),) * 12, pool=True), ConvBlock(((3, 3),) * 18, pool=True)), (224,))
    rng = np.random.default_rng(dispatcher.seed)
    ceilings = SuccessiveHalving(dispatcher, aims_at_ceiling=True).finalist_costs
    train_finalists(dispatcher, [dispatcher.space.sized(design, ceiling, rng) for ceiling in dict.fromkeys(ceilings)])


def published(dispatcher: Dispatcher) -> None:
    """The thesis leaves the dense layer alone, so here it is narrowed to suit the limit first."""
    space = dispatcher.space
    ceiling = space.limits.max_mults
    small = space.sized(space.uniform((3, 3)), 1.2 * ceiling, np.random.default_rng(0))
    space.template = replace(space.template, channels=tuple(each.width for each in small.blocks), units=small.units)
    train_finalists(dispatcher, PublishedMethod(3, population=10, epochs=0.5).run_trials(dispatcher))


def methods() -> dict[str, dict]:
    """Each method's own settings, by its name."""

    def searcher(kind: type[SuccessiveHalving]) -> Callable[[Dispatcher], None]:
        return lambda dispatcher: kind(dispatcher, aims_at_ceiling=True, tries_mirroring=True).run()

    ours = searcher(SuccessiveHalving)
    return {
        "ours in half the time": {"method": ours},
        "random search": {"method": searcher(RandomSearch)},
        "Optuna": {"method": searcher(OptunaSearch)},
        "ours": {"method": ours},
        "ours, square kernels": {"method": ours, "shapes": SQUARES},
        "published": {"method": published, "template": "lenet"},
        "narrowed 3x3": {"method": narrowed},
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("mults", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--images", type=int, help="to train on; by default all")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=list(methods()))
    parser.add_argument("--worst", type=float, default=0.2)
    parser.add_argument("--log", type=Path, default=Path("runs/fronts.json"))
    options = parser.parse_args()
    dataset = load_dataset(options.data)
    log = json.loads(options.log.read_text()) if options.log.exists() else {}
    settings = [dataset.sha256, options.mults, options.seconds, options.images]
    if log.pop("settings", settings) != settings:
        parser.error(f"{options.log} holds runs with other settings; choose another --log")
    dataset = replace(dataset, train=dataset.train.take(slice(options.images)))
    options.log.parent.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        for name in options.only:
            if str(seed) not in log.setdefault(name, {}):
                budget = Budget(options.seconds / 2 if "half" in name else options.seconds)
                asked = SearchSettings(limits=Limits(options.mults), budget=budget, seed=seed, **methods()[name])
                networks = [each.evaluation.model.network for each in evolve(dataset, asked).finalists]
                images, labels = dataset.test
                points = [
                    (costs(net.graph).mults, dataset.measure(golden.run(net, images), labels)) for net in networks
                ]
                log[name][str(seed)] = points
                options.log.write_text(json.dumps(log | {"settings": settings}))
                print(seed, name, points, flush=True)

    def hypervolume(points: list[tuple[int, float]]) -> float:
        scaled = [
            (max(0, 1 + math.log10(mults / options.mults)), (1 - right) / options.worst) for mults, right in points
        ]
        return HV(ref_point=np.ones(2))(np.array(scaled))

    for name, runs in log.items():
        volumes = list(map(hypervolume, runs.values()))
        best = [max(right for _, right in run) for run in runs.values()]
        print(f"| {name} | {np.mean(volumes):.3f} | {min(volumes):.3f} to {max(volumes):.3f} | {np.mean(best):.2%} |")


if __name__ == "__main__":
    main()
