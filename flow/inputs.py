"""A command's model and data, each read once and fitted to the other."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Union, Unpack

import numpy as np

from ..core.encoding import Codes
from ..core.errors import BadInput
from ..core.layers import Shape
from ..core.mac import Mac, parse_macs
from ..core.model import Model, load_model
from ..core.network import FloatNetwork
from ..core.stored import network_hash
from ..core.system.progress import Progress
from ..core.vectors import STORED_VECTORS, stored_vectors, synthetic_codes
from .arguments import Location, Result, numbers

if TYPE_CHECKING:
    import torch

    from ..data import ColumnChoice, Dataset, Wanted
    from ..quant import Quantisation, Widths

AnyModel = Union[Location, Model, "torch.nn.Module"]
"""Our own model, a float ONNX file, or a torch module."""
Data = Union[Location, "Dataset"]

MOST_SYNTHETIC_IMAGES = 100_000
_SYNTHETIC_IMAGES = 32


class TableOptions(TypedDict, total=False):
    """Columns of a CSV file, by name or by number from 1."""

    label_column: str | int | None
    ignore_column: Sequence[str | int] | str | int | None
    task: str | None
    normal: str | None


class Reading(TableOptions, total=False):
    """An imported model's input is `(x/255 - mean) / std`; each is one number, or one for each channel."""

    mean: Sequence[float] | float | str | None
    std: Sequence[float] | float | str | None


def read_data(
    data: Data, progress: Progress, wanted: "Wanted | None" = None, split_seed: int = 0, **options: Unpack[TableOptions]
) -> "Dataset":
    from ..data import Dataset, TaskChoice, load_dataset

    _require_known(options, TableOptions)
    if isinstance(data, Dataset):
        return data
    normal = options.get("normal")
    task = TaskChoice(options.get("task"), None if normal is None else str(normal))
    return load_dataset(
        data, split_seed=split_seed, columns=column_choice(options), task=task, wanted=wanted, progress=progress
    )


def without_preprocessing(reading: Reading) -> TableOptions:
    table = reading.copy()
    if [value for value in (table.pop("mean", None), table.pop("std", None)) if value is not None]:
        raise BadInput("--mean and --std are for a --model of your own; leave them out")
    return table


def column_choice(options: TableOptions) -> "ColumnChoice":
    from ..data import ColumnChoice

    ignored = options.get("ignore_column")
    ignored = [ignored] if isinstance(ignored, str | int) else ignored or ()
    return ColumnChoice(options.get("label_column"), [part for each in ignored for part in str(each).split(",")])


def _require_known(options: Any, known: Any) -> None:
    if strangers := set(options) - set(known.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(strangers)!r}")


@dataclass(frozen=True)
class CheckInputs:
    """The user's test images first, so that a mismatch names their index, and then the stored vectors."""

    images: Codes
    count: int

    @property
    def passed(self) -> Result:
        """The verdict of a check that has returned; one that finds a mismatch raises instead."""
        return {"images": self.count, "further_vectors": len(self.images) - self.count, "mismatches": 0}


class Inputs:
    def __init__(
        self, model: AnyModel, data: Data | None, progress: Progress, mac: str | None = None, **reading: Unpack[Reading]
    ) -> None:
        _require_known(reading, Reading)
        self.given, self.data, self.mac, self.progress = model, data, mac, progress
        self.mean, self.std = numbers(reading.pop("mean", None), "--mean"), numbers(reading.pop("std", None), "--std")
        self.table: TableOptions = reading
        is_file = isinstance(model, str | Path)
        self.name = Path(model).stem if is_file else "model"
        self.is_imported = Path(model).suffix.lower() == ".onnx" if is_file else not isinstance(model, Model)
        if not self.is_imported and (self.mean or self.std):
            raise BadInput(
                "--mean and --std are for an ONNX model; this model has its preprocessing inside, so leave them out"
            )

    def output(self, out: Location | None, ending: str) -> Path:
        """By default in the current folder, named after the model."""
        return Path(out or f"{self.name}{ending}")

    @cached_property
    def model(self) -> Model:
        """An imported model is quantised to C8F4."""
        if self.is_imported:
            model = self.quantised(self.floats)
        else:
            model = self.given if isinstance(self.given, Model) else load_model(self.given)  # type: ignore[arg-type]
        macs = parse_macs(self.mac, model.network.graph) if self.mac else {}
        return replace(model, network=model.network.with_macs(macs)) if macs else model

    @property
    def floats(self) -> FloatNetwork:
        return self._imported[0] if self.is_imported else self.model.float_network

    @cached_property
    def dataset(self) -> "Dataset":
        """Split as it was when the model was trained, with the labels numbered as the model numbers them."""
        from ..data import Wanted
        from ..train import float_scores

        if self.is_imported:
            return self._imported[1]
        model, network = self.model, self.model.network
        shape, origin = network.graph.input_shape, model.origin
        wanted = Wanted(
            shape, origin.channels_first, network.encoding, model.task, origin.data_sha256, origin.split_version
        )
        dataset = read_data(self._required_data(), self.progress, wanted, origin.split_seed, **self.table)
        if dataset.shape != shape or not dataset.encoding.scales_like(network.encoding):
            raise BadInput(f"{dataset.name} was loaded with another shape or scaling than the model's; pass its path")
        return dataset.for_model(model.task, partial(float_scores, model.float_network))

    def quantised(self, floats: FloatNetwork, how: "Quantisation | None" = None, seed: int = 0) -> Model:
        from ..quant import quantised_model

        return self.described(quantised_model(floats, self.dataset, seed, how, self.progress))

    def described(self, model: Model) -> Model:
        """A new model, with what is known of how this one takes its input."""
        if self.is_imported:
            facts = {"preprocessing": self._imported[2], "channels_first": self._imported[3]}
        else:
            kept = ["preprocessing", "channels_first", *["data_name", "data_sha256"] * self.dataset.tests_on_all]
            facts = {key: getattr(self.model.origin, key) for key in kept}
        return replace(model, origin=replace(model.origin, **facts))

    @property
    def test_note(self) -> Result:
        note = "this is not the data that the model was made with, so every sample was tested, any training ones too"
        return {"note": note} if self.dataset.tests_on_all else {}

    @property
    def fingerprint(self) -> str:
        if not self.is_imported:
            return network_hash(self.model.network)
        parameters = self.floats.parameters.values()
        return hashlib.sha256(b"".join(each.weights.tobytes() + each.bias.tobytes() for each in parameters)).hexdigest()

    def widths(self, bits: str | None) -> "Widths":
        """Those that the user names, or else the model's own; an imported model's are C8F4."""
        from ..quant import Widths

        widths = Widths.parse(bits or "C8F4") if bits or self.is_imported else Widths.of_network(self.model.network)
        widths.require_layers(self.floats.graph)
        return widths

    def macs(self) -> dict[str, Mac]:
        """The model's own, and over them those that the user names."""
        if self.is_imported:
            return parse_macs(self.mac, self.floats.graph) if self.mac else {}
        return {layer.name: self.model.network.parameters[layer.name].mac for layer in self.floats.graph.weighted()}

    def to_check(self, count: int | None, default: int | None) -> CheckInputs:
        """`default` applies to real images, where None is all of them."""
        if count is not None and count < 1:
            raise BadInput("--images must be at least 1")
        network = self.model.network
        if self.data is None:
            if (count or 0) > MOST_SYNTHETIC_IMAGES:
                raise BadInput(f"without --data, --images can be at most {MOST_SYNTHETIC_IMAGES:,}")
            count = count or _SYNTHETIC_IMAGES
            return CheckInputs(synthetic_codes(network, max(count, STORED_VECTORS)), count)
        real = network.encoding.rounded(self.dataset.test.inputs[: count or default])
        return CheckInputs(np.concatenate([real, stored_vectors(network)]), len(real))

    def _required_data(self) -> Data:
        if self.data is None:
            raise BadInput("a float model needs --data to be quantised; give some of the inputs that it was trained on")
        return self.data

    @cached_property
    def _imported(self) -> tuple[FloatNetwork, "Dataset", str, bool]:
        import torch

        from .. import importer
        from ..data import Wanted

        data = self._required_data()

        def open_shape() -> Shape:
            return read_data(data, self.progress, Wanted(None), **self.table).shape

        if isinstance(self.given, str | Path):
            source = importer.read_onnx(Path(self.given))
            if source.has_open_sides:
                source = replace(source, data_shape=open_shape())
        elif isinstance(self.given, torch.nn.Module):
            source = importer.read_module(self.given, open_shape())
        else:
            raise BadInput(
                f"a model is a path, a Model or a torch.nn.Module, not a {type(self.given).__name__}; "
                "load a state dict into its module"
            )
        self.progress("Importing the model")
        layout = importer.find_layout(source)
        channels_first = bool((layout.order != np.arange(len(layout.order))).any())
        dataset = read_data(data, self.progress, Wanted(layout.shape, channels_first), **self.table)
        found = importer.import_model(source, layout, dataset, self.mean, self.std, self.progress)
        self.progress(f"Its input is {found.preprocessing}")
        return found.network, found.dataset, found.preprocessing, channels_first
