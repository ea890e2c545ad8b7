"""The network types, the golden model, costs and the model file."""

from .checks import Mismatch
from .errors import BadInput, CheckFailed, DoesNotFit, EvoExportError, LinkFailed, MissingTool, ToolFailed
from .golden import accuracy, scores, trace
from .graph import Graph
from .inputs import InputMap
from .layers import Add, AveragePool, Conv, Dense, Lookup, MaxPool, Shape
from .mac import Mac
from .model import Model, load_model
from .network import FloatNetwork, Network, Parameters

__all__ = [
    "Add",
    "AveragePool",
    "BadInput",
    "CheckFailed",
    "Conv",
    "Dense",
    "DoesNotFit",
    "EvoExportError",
    "FloatNetwork",
    "Graph",
    "InputMap",
    "LinkFailed",
    "Lookup",
    "Mac",
    "MaxPool",
    "Mismatch",
    "MissingTool",
    "Model",
    "Network",
    "Parameters",
    "Shape",
    "ToolFailed",
    "accuracy",
    "load_model",
    "scores",
    "trace",
]
