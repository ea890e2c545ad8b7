"""The commands that export a model for other tools, and check what they wrote."""

from ..core.boards import board_named
from ..core.errors import BadInput
from ..core.files import staged_file, staged_folder
from ..core.model import Model
from ..core.progress import Progress, silent
from ..core.tools import require_tools
from .arguments import CheckInputs, Location, Result, open_model, output_path, parse_rate

CHECKED_IMAGES = 200


def onnx(
    model: Location | Model,
    out: Location | None = None,
    *,
    data: Location | None = None,
    images: int | None = None,
    mac: str | None = None,
    progress: Progress = silent,
) -> Result:
    """Writes the integer network as ONNX, checked in onnxruntime: with `data`, on every test image."""
    from ..export import check_onnx, to_onnx

    loaded, path = open_model(model, mac), output_path(out, model, ".onnx")
    inputs = CheckInputs.gather(loaded, data, images, None, progress)
    with staged_file(path, "onnx") as draft:
        progress("Checking the ONNX file")
        draft.write_bytes(to_onnx(loaded.network, loaded.classes).SerializeToString())
        check_onnx(draft, loaded.network, inputs.images)
    return {"onnx": str(path)} | inputs.passed


def hls(
    model: Location | Model,
    out: Location | None = None,
    *,
    backend: str = "vitis",
    board: str | None = None,
    part: str | None = None,
    clock: float | None = None,
    rate: str | float | None = None,
    data: Location | None = None,
    images: int | None = None,
    mac: str | None = None,
    progress: Progress = silent,
) -> Result:
    """Writes an hls4ml project, checked in its C simulation. `hls_model` is hls4ml's model, for further work."""
    from ..hls import DEFAULT_BOARD, HLS_TOOLS, Target, check_hls, size_for, write_project

    chip = board_named(board or DEFAULT_BOARD)
    if chip.family.name != "xc7" and not part:
        raise BadInput(f"hls4ml has no back end for the chip of {chip.name}; use --board {DEFAULT_BOARD}, or --part")
    target = Target(
        backend.capitalize(), part or chip.chip, chip.clock_mhz if clock is None else clock, parse_rate(rate)
    )
    loaded, folder = open_model(model, mac), output_path(out, model, "-hls")
    require_tools(*HLS_TOOLS)
    inputs = CheckInputs.gather(loaded, data, images, CHECKED_IMAGES, progress)
    with staged_folder(folder, "hls") as staging:
        progress("Writing the hls4ml project")
        hls_model = write_project(loaded.network, staging, target)
        check_hls(staging, loaded.network, inputs.images, progress)
    hls_model.config.config["OutputDir"] = str(folder.absolute())
    sizing = size_for(loaded.network, target)
    result = {"project": str(folder), "backend": target.backend, "part": target.part, "clock_mhz": target.clock_mhz}
    result |= {"target_images_per_s": sizing.pace.images_per_s(target.clock_mhz), "multipliers": sizing.multipliers}
    return result | {"hls_model": hls_model} | inputs.passed
