"""hls4ml projects."""

from .csim import HLS_TOOLS, check_hls
from .project import Target, size_for, to_hls4ml, write_project

__all__ = ["HLS_TOOLS", "Target", "check_hls", "size_for", "to_hls4ml", "write_project"]
