"""Seconds for one epoch of the search's recipe, on the GPU if there is one and otherwise on one core.

python bench/training.py DATA MULTS...

On a GPU it also trains with each step launched from Python, and not recorded as a CUDA graph.
"""

import argparse
import timeit
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from evo_export.data import load_dataset
from evo_export.search.finals import best_recipe
from evo_export.search.spaces import Limits, OpenSpace
from evo_export.train import fit, loop

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("mults", type=int, nargs="+")
options = parser.parse_args()

torch.set_num_threads(1)
dataset = load_dataset(options.data)
space = OpenSpace(dataset.shape, dataset.task.width, Limits())
for mults in options.mults:
    genome = space.random(np.random.default_rng(0), mults)
    epoch = partial(fit, space.graph(genome), dataset, best_recipe(space, 1), seed=0)
    seconds = [min(timeit.repeat(epoch, number=1, repeat=2))]
    if torch.cuda.is_available():
        with patch.object(loop, "Replayed", lambda step: step):
            seconds.append(timeit.timeit(epoch, number=1))
    print(f"| {space.mults(genome):,} |", *(f"{each:.2f} s |" for each in seconds), flush=True)
