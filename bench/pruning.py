"""Pruning without retraining: the Leaf MLP beside Hou's paper, LeNet beside Torch-Pruning, and a far wider layer."""

import argparse
import copy
import math
import resource
import statistics
import time
from collections import defaultdict

import numpy as np
import torch
from evo_export.core import FloatNetwork, Model, load_model
from evo_export.data import ColumnChoice, Dataset, load_dataset
from evo_export.data.parts import Samples
from evo_export.quant import Quantisation, Widths, quantised_model
from evo_export.search.pruning import Goal, pruned_front, pruned_model
from evo_export.search.pruning.groups import groups_named
from evo_export.search.pruning.judge import PruningJudge
from evo_export.search.pruning.published import distinctiveness
from evo_export.train import TEMPLATES, Recipe, default_epochs, fit, float_scores
from measuring import accuracy
from peers import as_sequential, batches

MAX_LOSS = 0.005


def float_accuracy(network: FloatNetwork, samples: Samples) -> float:
    return accuracy(float_scores(network, samples.inputs), samples.targets)


def integer_accuracy(model: Model, samples: Samples) -> float:
    return accuracy(model.scores(model.network.encoding.rounded(samples.inputs)), samples.targets)


def leaf(arguments: argparse.Namespace) -> None:
    results = defaultdict(list)
    for split in range(arguments.first, arguments.first + arguments.splits):
        dataset = load_dataset(arguments.data, split_seed=split, columns=ColumnChoice(1, [2]))
        graph = TEMPLATES["leaf-mlp"].original(dataset.shape, dataset.task.width)
        floats = fit(graph, dataset, Recipe(default_epochs(len(dataset.train.targets))), seed=split).network
        groups = groups_named(graph, None)
        *_, pairs = distinctiveness(
            floats, groups, PruningJudge(floats, groups, dataset, np.random.default_rng(split)), extended=False
        )
        networks = {"unpruned": floats, "distinctiveness, the paper's pairs": pairs}
        networks |= {
            method: pruned_front(floats, dataset, method, seed=split)[-1].network()
            for method in ("distinctiveness", "genetic")
        }
        model = pruned_model(
            floats, dataset, "default", None, Goal(math.inf, keep=27), Quantisation(Widths()), split
        ).model
        for name, network in (networks | {"default, --keep 27": model.float_network}).items():
            results[name].append((network.graph.shapes["dense1"].channels, float_accuracy(network, dataset.test)))
        for name, each in (
            ("unpruned", quantised_model(floats, dataset, split, Quantisation(Widths()))),
            ("default, --keep 27", model),
        ):
            units = each.network.graph.shapes["dense1"].channels
            results[f"{name}, as C8F4"].append((units, integer_accuracy(each, dataset.test)))
    for name, rows in results.items():
        lost = [100 * (start[1] - row[1]) for start, row in zip(results["unpruned"], rows, strict=True)]
        units, mean = np.mean(rows, axis=0)
        print(
            f"{name}: {100 - units:.0f}% removed, {mean:.2%}, loses {np.mean(lost):.2f} +- "
            f"{statistics.stdev(lost) / len(lost) ** 0.5:.2f}"
        )


def torch_pruning(floats: FloatNetwork, dataset: Dataset) -> dict[str, tuple[int, float]]:
    """For each criterion, the fewest units within the loss on validation data, and their test accuracy."""
    import torch_pruning as tp

    model = as_sequential(floats)
    first = next(index for index, module in enumerate(model) if isinstance(module, torch.nn.Linear))
    with torch.no_grad():
        parts = dataset.train.take(slice(2048)), dataset.validation, dataset.test
        train, validation, test = (
            (torch.cat([model[:first](batch) for batch in batches(x)]), torch.tensor(y)) for x, y in parts
        )
    head = model[first:]

    def score(module: torch.nn.Module, part: tuple[torch.Tensor, torch.Tensor]) -> float:
        with torch.no_grad():
            return float((module(part[0]).argmax(1) == part[1]).double().mean())

    criteria = {
        "L1": tp.importance.GroupMagnitudeImportance(p=1),
        "L2": tp.importance.GroupMagnitudeImportance(p=2),
        "LAMP": tp.importance.LAMPImportance(),
        "FPGM": tp.importance.FPGMImportance(),
        "Taylor": tp.importance.GroupTaylorImportance(),
        "Hessian": tp.importance.GroupHessianImportance(),
    }
    found = {}
    units = head[0].out_features
    floor = score(head, validation) - MAX_LOSS
    for name, criterion in criteria.items():
        head.zero_grad()
        for x, y in zip(train[0][:128].split(1), train[1].split(1), strict=False) if name == "Hessian" else [train]:
            torch.nn.functional.cross_entropy(head(x), y).backward()
            if name == "Hessian":
                criterion.accumulate_grad(head)
                head.zero_grad()
        if name == "Hessian":
            torch.nn.functional.cross_entropy(head(train[0]), train[1]).backward()
        group = (
            tp.DependencyGraph()
            .build_dependency(head, example_inputs=train[0][:1])
            .get_pruning_group(head[0], tp.prune_linear_out_channels, list(range(units)))
        )
        order = criterion(group).argsort().tolist()
        size = units
        found[name] = units, score(head, test)
        while (size := int(size / 1.05)) > 4:
            pruned = copy.deepcopy(head)
            graph = tp.DependencyGraph().build_dependency(pruned, example_inputs=train[0][:1])
            graph.get_pruning_group(pruned[0], tp.prune_linear_out_channels, order[: units - size]).prune()
            if (reached := score(pruned, validation)) >= floor:
                found[name] = size, score(pruned, test)
            elif reached < floor - 0.01:
                break
    return found


def lenet(arguments: argparse.Namespace) -> None:
    floats = load_model(arguments.model).float_network
    dataset = load_dataset(arguments.data)
    start = float_accuracy(floats, dataset.test)
    began = time.process_time()
    pruned = pruned_model(floats, dataset, "default", None, Goal(100 * MAX_LOSS), Quantisation(Widths()), 0)
    took = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    ours = (
        float_accuracy(pruned.model.float_network, dataset.test),
        integer_accuracy(pruned.model, dataset.test),
    )
    print(f"float {start:.2%}; front {[(units, round(100 * each, 1)) for units, each in pruned.front]}")
    print(
        f"ours: {pruned.after}, loses {100 * (start - ours[0]):.2f}, as C8F4 {100 * (start - ours[1]):.2f}; "
        f"{took:.0f} CPU s, {peak:.1f} GB"
    )
    for name, (units, reached) in torch_pruning(floats, dataset).items():
        print(f"Torch-Pruning {name}: {units} units, loses {100 * (start - reached):.2f}")


def width(arguments: argparse.Namespace) -> None:
    dataset = load_dataset(arguments.data)
    for units in (512, 5120):
        graph = TEMPLATES["lenet"].variant(dataset.shape, dataset.task.width, [[(3, 3)] * 8] * 2, [units])
        floats = fit(graph, dataset, Recipe(0.3), seed=0).network
        began = time.process_time()
        pruned_front(floats, dataset)
        print(
            f"{units} units: {time.process_time() - began:.0f} CPU s, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["leaf", "lenet", "width"])
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", help="for lenet")
    parser.add_argument("--splits", type=int, default=20, help="for leaf")
    parser.add_argument("--first", type=int, default=0, help="for leaf: the first split's seed")
    arguments = parser.parse_args()
    {"leaf": leaf, "lenet": lenet, "width": width}[arguments.case](arguments)


if __name__ == "__main__":
    main()
