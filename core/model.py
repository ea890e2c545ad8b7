"""The model file: both networks, class names and their origin, as plain tensors and dicts."""

import hashlib
import io
import json
import pickle
import zipfile
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .errors import BadInput
from .graph import Conv, Dense, Graph, MaxPool, Shape
from .mac import Mac
from .network import FloatNetwork, FloatParameters, Network, Parameters

FORMAT = "evo-export"
FORMAT_VERSION = 1
_LAYER_KINDS = {"conv": Conv, "dense": Dense, "max_pool": MaxPool}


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
    versions: dict[str, str] = field(default_factory=_versions)


@dataclass(frozen=True, eq=False)
class Model:
    float_network: FloatNetwork
    network: Network
    classes: tuple[str, ...]
    origin: Origin

    def __post_init__(self) -> None:
        if self.float_network.graph != self.network.graph:
            raise BadInput("the float and the integer network must have the same layers")
        if len(self.classes) != self.network.graph.classes:
            raise BadInput(f"{self.network.graph.classes} scores need as many class names")

    def to_bytes(self) -> bytes:
        import torch

        def tensors(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: tensors(item) for key, item in value.items()}
            return torch.tensor(value) if isinstance(value, np.ndarray) else value

        content = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "graph": _plain_graph(self.network.graph),
            "float": {name: vars(numbers) for name, numbers in self.float_network.parameters.items()},
            "integer": _plain_integers(self.network),
            "classes": list(self.classes),
            "origin": asdict(self.origin),
        }
        buffer = io.BytesIO()
        torch.save(tensors(content), buffer)
        return buffer.getvalue()


def network_hash(network: Network) -> str:
    """Equal for two networks only if their layers and integers are."""

    def digest(array: Any) -> str:
        return hashlib.sha256(np.asarray(array, "<i8").tobytes()).hexdigest()

    text = json.dumps([_plain_graph(network.graph), _plain_integers(network)], sort_keys=True, default=digest)
    return hashlib.sha256(text.encode()).hexdigest()


def load_model(path: str | Path) -> Model:
    content = _read(Path(path))
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise BadInput(f"{path} is not an evo-export model; make one with `evo-export search` or `evo-export train`")
    if content.get("version") != FORMAT_VERSION:
        raise BadInput(f"{path} has format version {content.get('version')!r}; upgrade evo-export to read it")
    try:
        layers = [dict(layer) for layer in content["graph"]["layers"]]
        graph = Graph(
            Shape(*content["graph"]["input_shape"]),
            tuple(_LAYER_KINDS[layer.pop("kind")](**layer) for layer in layers),
        )
        floats = {name: FloatParameters(**_numbers(stored)) for name, stored in content["float"].items()}
        integers = {name: Parameters(**_numbers(stored)) for name, stored in content["integer"].items()}
        classes = tuple(map(str, content["classes"]))
        return Model(FloatNetwork(graph, floats), Network(graph, integers), classes, Origin(**content["origin"]))
    except (BadInput, KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadInput(f"{path} is damaged ({error}); copy it or make it again") from error


def _read(path: Path) -> Any:
    try:
        # torch does not look at the archive's checksums, and a changed byte would be a changed weight.
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
        import torch

        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; give the path of a .pt model") from error
    except pickle.UnpicklingError as error:
        raise BadInput(
            f"{path} holds pickled code, which evo-export never runs; give a model that evo-export wrote"
        ) from error
    except (zipfile.BadZipFile, RuntimeError, EOFError, ValueError) as error:
        raise BadInput(f"{path} is not a whole evo-export model; copy it or make it again") from error


def _numbers(stored: dict[str, Any]) -> dict[str, Any]:
    numbers = {key: value.numpy() if hasattr(value, "numpy") else value for key, value in stored.items()}
    return numbers | {"mac": Mac.parse(numbers["mac"])} if "mac" in numbers else numbers


def _plain_graph(graph: Graph) -> dict[str, Any]:
    kinds = {kind: name for name, kind in _LAYER_KINDS.items()}
    layers = [{"kind": kinds[type(layer)], **asdict(layer)} for layer in graph.layers]
    return {"input_shape": list(graph.input_shape), "layers": layers}


def _plain_integers(network: Network) -> dict[str, Any]:
    return {name: vars(numbers) | {"mac": str(numbers.mac)} for name, numbers in network.parameters.items()}
