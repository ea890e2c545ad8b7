"""How well the cheap fitness ranks random nets of equal cost, against their full training.

python bench/search_ranking.py fashion-mnist 115000 [--nets 16] [--epochs 30] [--trials 64]
"""

import argparse
from dataclasses import replace

import numpy as np
from evo_export.core.system.progress import silent
from evo_export.data import load_dataset
from evo_export.search.finals import best_recipe
from evo_export.search.job import TrainingJob
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.search.surrogate import Surrogate, features
from evo_export.search.workers import local_workers
from scipy.stats import kendalltau, spearmanr


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("mults", type=int)
    for name, default in (("--nets", 16), ("--epochs", 30), ("--trials", 64), ("--trial-epochs", 2)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    dataset = load_dataset(options.data, progress=silent)
    rng = np.random.default_rng(0)
    space = OpenSpace(dataset.shape, dataset.task.width, Limits(options.mults))
    genomes = {}
    while len(genomes) < options.nets + options.trials:
        if space.mults(genome := space.random(rng, options.mults)) > 0.97 * options.mults:
            genomes[genome] = features(space.design(genome))
    nets = list(genomes)[: options.nets]
    described = list(genomes.values())

    with local_workers(dataset) as workers:

        def losses(genomes: list, epochs: float, augment: bool = True) -> list[float]:
            recipe = replace(best_recipe(space, epochs), augment=augment)
            jobs = [
                TrainingJob(round="trial", number=0, genome=genome, design=space.design(genome), recipe=recipe)
                for genome in genomes
            ]
            return [future.result().loss for future in list(map(workers.submit, jobs))]

        trials = losses(list(genomes), options.trial_epochs, augment=False)
        semi_finals = losses(nets, options.epochs / 5)
        full = losses(nets, options.epochs)
    others = Surrogate(described[options.nets :], trials[options.nets :])
    fitnesses = {
        "the surrogate, from other nets' trials alone": others.loss(described[: options.nets]),
        "the surrogate, from all trials": Surrogate(described, trials).loss(described[: options.nets]),
        "the net's own trial": trials[: options.nets],
        "a semi-final": semi_finals,
    }
    print(f"validation loss after {options.epochs} epochs: {min(full):.3f} to {max(full):.3f}")
    for name, fitness in fitnesses.items():
        print(f"{name}: Kendall {kendalltau(fitness, full)[0]:.2f}, Spearman {spearmanr(fitness, full)[0]:.2f}")


if __name__ == "__main__":
    main()
