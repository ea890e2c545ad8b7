"""ONNX."""

from .runtime import check_onnx, onnx_scores
from .writer import to_onnx

__all__ = ["check_onnx", "onnx_scores", "to_onnx"]
