"""Each command as a Python function."""

from .deployment import bitstream, infer
from .exports import hls, onnx
from .hardware import rtl, sim
from .inspection import evaluate, info, predict
from .models import train
from .pipeline import run
from .pruning import prune
from .quantising import quant
from .searching import search
from .toolchain import doctor

__all__ = [
    "bitstream",
    "doctor",
    "evaluate",
    "hls",
    "infer",
    "info",
    "onnx",
    "predict",
    "prune",
    "quant",
    "rtl",
    "run",
    "search",
    "sim",
    "train",
]
