"""The network types, the golden model, costs, boards and the model file."""

from .boards import BOARDS, Board
from .checks import Mismatch
from .errors import BadInput, CheckFailed, DoesNotFit, EvoExportError, LinkFailed, MissingTool, ToolFailed
from .golden import accuracy, scores, trace
from .graph import Conv, Dense, Graph, MaxPool, Shape
from .mac import Mac
from .model import Model, load_model
from .network import FloatNetwork, Network, Parameters

__all__ = [
    "BOARDS",
    "BadInput",
    "Board",
    "CheckFailed",
    "Conv",
    "Dense",
    "DoesNotFit",
    "EvoExportError",
    "FloatNetwork",
    "Graph",
    "LinkFailed",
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
