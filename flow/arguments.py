"""Turns what a user passes into what the packages take, or into a clear refusal."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import BadInput
from ..core.mac import parse_macs
from ..core.model import Model, load_model
from ..core.network import Images, Network
from ..core.progress import Progress
from ..core.vectors import stored_vectors, synthetic_images
from ..rtl.planner import Rate, require_rate

if TYPE_CHECKING:
    from ..train import Dataset

Result = dict[str, Any]
"""What a command returns, and prints under `--json`."""
Location = str | Path

MOST_SYNTHETIC_IMAGES = 100_000
_SYNTHETIC_IMAGES = 32


def open_model(model: Location | Model, mac: str | None = None) -> Model:
    if not isinstance(model, Model):
        model = load_model(model)
    return replace(model, network=model.network.with_macs(parse_macs(mac, model.network.graph))) if mac else model


def output_path(out: Location | None, model: Location | Model, ending: str) -> Path:
    """By default in the current folder, named after the model."""
    return Path(out or f"{'model' if isinstance(model, Model) else Path(model).stem}{ending}")


def open_data(data: Location, model: Model, progress: Progress) -> "Dataset":
    """Split as it was when the model was trained, with the labels numbered as the model numbers them."""
    from ..train import load_dataset

    dataset, graph = load_dataset(data, split_seed=model.origin.split_seed, progress=progress), model.network.graph
    if dataset.shape != graph.input_shape:
        raise BadInput(f"the model takes images of {graph.input_shape}, but {dataset.name} has {dataset.shape}")
    return dataset.with_classes(model.classes)


def read_record(path: Path) -> Result:
    """What an earlier command noted there; empty if none did."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path} is damaged; delete it or choose another --out") from error


def seconds(budget: str | float) -> float:
    if not isinstance(budget, str):
        return budget
    parts = re.fullmatch(r"(?:([\d.]+)\s*h)?\s*(?:([\d.]+)\s*m(?:in)?)?\s*(?:([\d.]+)\s*s)?", budget.strip().lower())
    try:
        if parts and any(parts.groups()):
            return sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (3600, 60, 1), strict=True))
    except ValueError:
        pass
    raise BadInput(f"cannot use --budget {budget!r}; write a time with its unit, such as 90s, 20m or 1h30m")


def parse_rate(rate: str | float | None) -> Rate:
    if isinstance(rate, str):
        try:
            return "max" if rate.lower() == "max" else parse_rate(float(rate))
        except ValueError:
            raise BadInput(f"cannot use --rate {rate!r}; give images a second, such as 10000, or max") from None
    require_rate(rate)
    return rate


def require_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise BadInput(f"--seed must be from 0 to {2**32 - 1}")


@dataclass(frozen=True)
class CheckInputs:
    """The user's test images first, so that a mismatch names their index, and then the stored vectors."""

    images: Images
    count: int

    @classmethod
    def gather(
        cls, model: Model, data: Location | None, count: int | None, default: int | None, progress: Progress
    ) -> "CheckInputs":
        """`default` applies to real images, where None is all of them."""
        network: Network = model.network
        if count is not None and count < 1:
            raise BadInput("--images must be at least 1")
        if data is None:
            if (count or 0) > MOST_SYNTHETIC_IMAGES:
                raise BadInput(f"without --data, --images can be at most {MOST_SYNTHETIC_IMAGES:,}")
            count = count or _SYNTHETIC_IMAGES
            stored = stored_vectors(network.graph.input_shape)
            return cls(synthetic_images(network.graph.input_shape, max(count, len(stored))), count)
        real = open_data(data, model, progress).test.images[: count or default]
        return cls(np.concatenate([real, stored_vectors(network.graph.input_shape)]), len(real))

    @property
    def passed(self) -> Result:
        """The verdict of a check that has returned; one that finds a mismatch raises instead."""
        return {"images": self.count, "further_vectors": len(self.images) - self.count, "mismatches": 0}
