"""Opens a model's archive, and holds what is in it to limits and types before anything is built from it."""

import io
import math
import pickle
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from .errors import BadInput

MAX_FILE_BYTES = 1_000_000_000
FROM_STATE = "model = YourNet()\n  model.load_state_dict(torch.load(PATH))"
CONVERSION = """convert it, with the input's channels, height and width, and pass --model model.onnx:
  {}
  torch.onnx.export(model.eval(), (torch.zeros(1, C, H, W),), "model.onnx")"""
_WHOLE_NUMBERS = ("input_shape", "kernels", "stride", "padding", "size", "units", "weight_bits", "output_bits")
_WHOLE_NUMBERS += ("bias_bits", "bias_shift", "split_seed", "seed", "label", "features")
_FLAGS = ("relu", "depthwise", "labelled", "fine_tuned", "channels_first")
_TEXTS = ("name", "inputs", "function", "classes", "names", "data_name", "data_sha256", "preprocessing")
_FLOATS = ("constants", "validation_accuracy", "low", "step")
_BY_LAYER = ("float", "integer", "tables", "bins")


def read_archive(source: Path | io.BytesIO, name: str | Path) -> Any:
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
                raise BadInput(f"{name} holds more than {MAX_FILE_BYTES // 10**9} GB; no FPGA takes such a model")
            # torch does not look at the archive's checksums, and a changed byte would be a changed weight.
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
        import torch

        if isinstance(source, io.BytesIO):
            source.seek(0)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(source, map_location="cpu", weights_only=True)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}; give the path of a .pt model") from error
    except pickle.UnpicklingError as error:
        advice = CONVERSION.format("model = torch.load(PATH, weights_only=False)")
        raise BadInput(f"{name} holds pickled code, which evo-export never runs. If you trust it, {advice}") from error
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, LookupError) as error:
        advice = CONVERSION.format("model = ...  # as your own program loads it")
        raise BadInput(
            f"{name} is not a whole evo-export model; copy it again. If it is torch's own, {advice}"
        ) from error


def require_types(value: Any, key: object = None, keys_are_layers: bool = False) -> None:
    """A field's name settles the type of all that is in it. Raises ValueError."""
    if isinstance(value, dict) and key not in (*_WHOLE_NUMBERS, *_FLAGS, *_TEXTS, *_FLOATS):
        for inner, each in value.items():
            require_types(each, None if keys_are_layers else inner, not keys_are_layers and inner in _BY_LAYER)
    elif isinstance(value, list | tuple) and key not in (*_FLAGS, "name", "validation_accuracy"):
        for each in value:
            require_types(each, key)
    elif not _has_type(value, key):
        raise ValueError(f"{key or 'a field'} cannot be a {type(value).__name__} of that value")


def _has_type(value: Any, key: object) -> bool:
    if key in _WHOLE_NUMBERS:
        return type(value) is int and -1 <= value < 2**32
    if key in _FLAGS:
        return isinstance(value, int) and value in (0, 1)
    if key in _TEXTS:
        return isinstance(value, str)
    if key in _FLOATS or isinstance(value, float):
        return isinstance(value, int | float) and (
            not math.isnan(value) if key == "constants" else math.isfinite(value)
        )
    if hasattr(value, "untyped_storage"):  # a few stored bytes can claim to be a huge tensor
        return value.nbytes <= value.untyped_storage().nbytes() and bool(value.isfinite().all())
    return True
