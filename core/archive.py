"""A model file's container: torch's archive of plain values and tensors, read without running any code from it."""

import io
import pickle
import sys
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import BadInput

MAX_FILE_BYTES = 1_000_000_000
FROM_STATE = "model = YourNet()\n  model.load_state_dict(torch.load(PATH))"
CONVERSION = """convert it, with the input's channels, height and width, and pass --model model.onnx:
  {}
  torch.onnx.export(model.eval(), (torch.zeros(1, C, H, W),), "model.onnx")"""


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


def archive_bytes(content: dict[str, Any]) -> bytes:
    import torch

    def rebuilt(value: Any) -> Any:
        """Pickle notes which objects are the same one, so equal models give equal bytes only if rebuilt alike."""
        if isinstance(value, dict):
            return {rebuilt(key): rebuilt(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)([rebuilt(item) for item in value])
        if type(value) is str:
            return sys.intern(value)
        return torch.tensor(value) if isinstance(value, np.ndarray) else value

    buffer = io.BytesIO()
    torch.save(rebuilt(content), buffer)
    return buffer.getvalue()


def stored_array(tensor: Any) -> NDArray[Any]:
    """Raises ValueError or AttributeError for anything but a tensor of finite numbers."""
    # A few stored bytes can claim to be a huge tensor.
    if tensor.nbytes > tensor.untyped_storage().nbytes() or not tensor.isfinite().all():
        raise ValueError("a tensor is larger than its data, or not finite")
    return tensor.numpy()
