"""Reads a float ONNX model, or a torch module, as a float network."""

from .files import SourceModel, read_module, read_onnx
from .layout import Layout
from .preprocessing import Imported, import_model
from .translation import find_layout

__all__ = ["Imported", "Layout", "SourceModel", "find_layout", "import_model", "read_module", "read_onnx"]
