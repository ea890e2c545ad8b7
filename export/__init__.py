"""The integer network as ONNX, and its check in onnxruntime."""

from .fake_quantised import agreement, to_fake_quantised
from .runtime import check_onnx, onnx_scores
from .writer import to_onnx

__all__ = ["agreement", "check_onnx", "onnx_scores", "to_fake_quantised", "to_onnx"]
