"""The model file: both networks, class names and their origin, as plain tensors and dicts."""

import hashlib
import io
import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .errors import BadInput
from .graph import Graph
from .inputs import Columns, InputMap
from .layers import Add, AveragePool, Conv, Dense, Lookup, MaxPool, Shape
from .mac import Mac
from .network import FloatNetwork, FloatParameters, Network, Parameters
from .stored import CONVERSION, FROM_STATE, read_archive, require_types

FORMAT = "evo-export"
FORMAT_VERSION = 2
"""Version 1 is a part of it: every later key may be absent."""
_LAYER_KINDS = {
    "conv": Conv,
    "dense": Dense,
    "max_pool": MaxPool,
    "average_pool": AveragePool,
    "add": Add,
    "lookup": Lookup,
}
_ALWAYS_STORED = ("relu", "size", "mac")  # the hash of a version 1 network, which its boards hold, covers these
MAX_INPUT_VALUES = 1 << 22
_MOST_MAP_VALUES = 1 << 28


def _versions() -> dict[str, str]:
    return {package: version(package) for package in ("evo-export", "torch", "numpy")}


@dataclass(frozen=True)
class Origin:
    """How a model was made. People share models, so it holds no samples and no paths."""

    data_name: str
    data_sha256: str
    split_seed: int
    seed: int
    validation_accuracy: float
    """Without labels, the share of inputs that get the float network's class."""
    versions: dict[str, str] = field(default_factory=_versions)
    labelled: bool = True
    fine_tuned: bool = False
    preprocessing: str = ""
    """What an imported model's input was taken to be; it is folded into the first layer."""
    channels_first: bool = False
    """Whether an imported model took its channels first, as its arrays then probably have them."""


@dataclass(frozen=True, eq=False)
class Model:
    float_network: FloatNetwork
    network: Network
    classes: tuple[str, ...]
    origin: Origin
    columns: Columns | None = None
    bins: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The genes of evolved quantisation bins, as `LAYER.weights` and `LAYER.bias`."""

    def __post_init__(self) -> None:
        if self.float_network.graph != self.network.graph:
            raise BadInput("the float and the integer network must have the same layers")
        if len(self.classes) != self.network.graph.score_count:
            raise BadInput(f"{self.network.graph.score_count} scores need as many class names")
        if not 0 <= self.origin.split_seed < 2**32:
            raise BadInput("the split's seed is out of range")

    def to_bytes(self) -> bytes:
        import torch

        def tensors(value: Any) -> Any:
            """Pickle notes which objects are the same one, so equal models give equal bytes only if rebuilt alike."""
            if isinstance(value, dict):
                return {tensors(key): tensors(item) for key, item in value.items()}
            if type(value) in (list, tuple):
                return type(value)([tensors(item) for item in value])
            if type(value) is str:
                return sys.intern(value)
            return torch.tensor(value) if isinstance(value, np.ndarray) else value

        content = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "graph": _plain_graph(self.network.graph),
            "float": {name: _plain(numbers) for name, numbers in self.float_network.parameters.items()},
            "integer": _plain_integers(self.network),
            "classes": list(self.classes),
            "origin": asdict(self.origin),
            "columns": self.columns and asdict(self.columns),
            "bins": dict(self.bins),
            **_plain_extras(self.network),
        }
        buffer = io.BytesIO()
        torch.save(tensors(content), buffer)
        return buffer.getvalue()


def network_hash(network: Network) -> str:
    """Equal for two networks only if their layers and integers are."""

    def digest(array: Any) -> str:
        return hashlib.sha256(np.asarray(array, "<i8").tobytes()).hexdigest()

    parts = [_plain_graph(network.graph), _plain_integers(network), *_plain_extras(network).values()]
    text = json.dumps(parts, sort_keys=True, default=digest)
    return hashlib.sha256(text.encode()).hexdigest()


def write_input_map(network: Network, folder: Path) -> None:
    """For a project whose hardware takes uint8 values, what its user must do to their floats first."""
    if network.input_map:
        rule = "clip(round((x - low[channel]) / step[channel]), 0, 255), in float64 with ties to even"
        (folder / "input_map.json").write_text(json.dumps({"rule": rule} | asdict(network.input_map), indent=1) + "\n")


def load_model(path: str | Path) -> Model:
    return _model(read_archive(Path(path), Path(path)), path)


def model_from_bytes(stored: bytes) -> Model:
    return _model(read_archive(io.BytesIO(stored), "a stored model"), "a stored model")


def _model(content: Any, path: str | Path) -> Model:
    if not isinstance(content, dict) or str(content.get("format")) != FORMAT:
        raise BadInput(f"{path} is not an evo-export model. If it is a state dict, {CONVERSION.format(FROM_STATE)}")
    if not isinstance(content.get("version"), int) or content["version"] not in range(1, FORMAT_VERSION + 1):
        raise BadInput(f"{path} has format version {content.get('version')!r}; upgrade evo-export to read it")
    try:
        require_types(content)
        layers = [dict(layer) for layer in content["graph"]["layers"]]
        graph = Graph(
            Shape(*content["graph"]["input_shape"]),
            tuple(_LAYER_KINDS[layer.pop("kind")](**layer) for layer in layers),
        )
        hash(graph)  # a list in a layer's field would only fail later
        floats = {name: FloatParameters(**_numbers(stored)) for name, stored in content["float"].items()}
        integers = {name: Parameters(**_numbers(stored)) for name, stored in content["integer"].items()}
        classes = tuple(map(str, content["classes"]))
        input_map, columns = content.get("input_map"), content.get("columns")
        network = Network(graph, integers, _arrays(content.get("tables", {})), input_map and InputMap(**input_map))
        origin, bins = (
            Origin(**content["origin"]),
            {key: tuple(map(float, genes)) for key, genes in content.get("bins", {}).items()},
        )
        model = Model(FloatNetwork(graph, floats), network, classes, origin, columns and Columns(**columns), bins)
    except (BadInput, LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise BadInput(f"{path} is damaged ({error}); copy it or make it again") from error
    sizes = [graph.window(layer).padded(graph.source_shape(layer)).size for layer in graph.layers]
    if graph.input_shape.size > MAX_INPUT_VALUES or max(sizes) > _MOST_MAP_VALUES:
        raise BadInput(
            f"{path} takes inputs of {graph.input_shape}, past the limit of {MAX_INPUT_VALUES:,} values or with too "
            "large a map; use smaller images"
        )
    return model


def _arrays(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: value.numpy() if hasattr(value, "numpy") else value for key, value in stored.items()}


def _numbers(stored: dict[str, Any]) -> dict[str, Any]:
    numbers = _arrays(stored)
    return numbers | {"mac": Mac.parse(numbers["mac"])} if "mac" in numbers else numbers


def _plain(record: Any) -> dict[str, Any]:
    """Defaults are left out, so that a new field changes no older network's hash."""
    values = {entry.name: (getattr(record, entry.name), entry.default) for entry in fields(record)}
    return {
        name: value
        for name, (value, default) in values.items()
        if name in _ALWAYS_STORED or isinstance(value, np.ndarray) or value != default
    }


def _plain_extras(network: Network) -> dict[str, Any]:
    extras = {"tables": dict(network.tables), "input_map": network.input_map and asdict(network.input_map)}
    return {key: value for key, value in extras.items() if value}


def _plain_graph(graph: Graph) -> dict[str, Any]:
    kinds = {kind: name for name, kind in _LAYER_KINDS.items()}
    layers = [{"kind": kinds[type(layer)], **_plain(layer)} for layer in graph.layers]
    return {"input_shape": list(graph.input_shape), "layers": layers}


def _plain_integers(network: Network) -> dict[str, Any]:
    return {name: _plain(numbers) | {"mac": str(numbers.mac)} for name, numbers in network.parameters.items()}
