"""Compiles a project's own test bench and holds its C simulation to the golden model."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from ..core.checks import Check, LayerOutputs, require_equal
from ..core.encoding import Codes
from ..core.network import Network
from ..core.system.programs import Job, cores, run_programs
from ..core.system.progress import Progress, silent
from ..core.system.tools import tool_path
from .layers import node_name
from .project import write_vectors

HLS_TOOLS = ("g++", "make")
_IMAGES_IN_RUN = 500  # each run logs every layer's output, so this bounds the scratch space
# The layers keep whole weight matrices on the stack.
_RUN = 'ulimit -s "$(ulimit -H -s)"; exec ../csim.exe'


def check_hls(folder: Path, network: Network, images: Codes, progress: Progress = silent) -> Check:
    with tempfile.TemporaryDirectory(prefix="evo-export-") as scratch:
        project = Path(
            shutil.copytree(folder, Path(scratch) / "project", ignore=shutil.ignore_patterns("*.o", "*.exe"))
        )
        progress("Compiling the hls4ml project")
        make = [tool_path("make"), "-j2", f"CXX={tool_path('g++')}", "csim.exe"]
        run_programs(Job("g++", make, project, project / "make.log", {"MAKEFLAGS": ""}), timeout=3600)

        def simulate(batch: Codes) -> list[Path]:
            jobs = []
            for index, part in enumerate(np.array_split(batch, min(cores(), len(batch)))):
                run = project / f"run{index}"
                shutil.rmtree(run, ignore_errors=True)
                run.mkdir()
                (run / "firmware").symlink_to(project / "firmware")
                write_vectors(network, part, run)
                jobs.append(Job("The C simulation", ["sh", "-c", _RUN], run, run / "log"))
            run_programs(*jobs, timeout=3600 + 10 * len(batch))
            return [job.cwd / "tb_data" for job in jobs]

        def layer_outputs(image: int) -> LayerOutputs:
            (logs,) = simulate(images[image : image + 1])
            return {
                layer.name: np.loadtxt(logs / f"{node_name(layer.name)}_output.log") for layer in network.graph.layers
            }

        scores = []
        for start in range(0, len(images), _IMAGES_IN_RUN):
            progress("Running hls4ml's C simulation", start / len(images))
            for logs in simulate(images[start : start + _IMAGES_IN_RUN]):
                scores.append(np.loadtxt(logs / "csim_results.log", ndmin=2))
        return require_equal("The hls4ml project", network, images, np.concatenate(scores), layer_outputs)
