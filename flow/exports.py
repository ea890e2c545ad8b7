"""The commands that export a model for other tools, and check what they wrote."""

from typing import Unpack

from ..core.errors import BadInput
from ..core.model import write_ends
from ..core.system.files import require_writable, staged_file, staged_folder
from ..core.system.progress import Progress, silent
from ..core.system.tools import require_tools
from ..targets.boards import board_named
from .arguments import Location, Result, parse_rate, require_choice
from .inputs import AnyModel, Data, Inputs, Reading

CHECKED_IMAGES = 200


def onnx(
    model: AnyModel,
    out: Location | None = None,
    *,
    format: str = "integer",
    data: Data | None = None,
    images: int | None = None,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Writes the integer network as ONNX, checked in onnxruntime: with `data`, on every test image.

    The formats `qdq` and `qonnx` rescale in floating point, so their agreement is measured instead.
    """
    from ..export import agreement, check_onnx, to_fake_quantised, to_onnx

    given = Inputs(model, data, progress, mac, **reading)
    kind = require_choice(format, ("integer", "qdq", "qonnx"), "--format")
    path = given.output(out, f"-{kind}.onnx" if given.is_imported or kind != "integer" else ".onnx")
    require_writable(path.parent, "onnx", [path.name])
    loaded = given.model
    inputs = given.to_check(images, None)
    with staged_file(path, "onnx") as draft:
        progress("Checking the ONNX file")
        if kind != "integer":
            written = to_fake_quantised(loaded.network, loaded.describe_outputs(), kind)
            draft.write_bytes(written.SerializeToString())
            measured = agreement(written, loaded.network, inputs.images[: inputs.count])
            return {"onnx": str(path), "images": inputs.count} | measured._asdict()
        draft.write_bytes(to_onnx(loaded.network, loaded.describe_outputs()).SerializeToString())
        check_onnx(draft, loaded.network, inputs.images)
    return {"onnx": str(path)} | inputs.passed


def hls(
    model: AnyModel,
    out: Location | None = None,
    *,
    backend: str = "vitis",
    board: str | None = None,
    part: str | None = None,
    clock: float | None = None,
    rate: str | float | None = None,
    data: Data | None = None,
    images: int | None = None,
    mac: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Result:
    """Writes an hls4ml project, checked in its C simulation. `hls_model` is hls4ml's model, for further work."""
    from ..hls import DEFAULT_BOARD, HLS_TOOLS, Target, check_hls, size_for, write_project

    chip = board_named(board or DEFAULT_BOARD)
    if not chip.family.has_hls_back_end and not part:
        raise BadInput(f"hls4ml has no back end for the chip of {chip.name}; use --board {DEFAULT_BOARD}, or --part")
    target = Target(
        backend.capitalize(), part or chip.chip, chip.clock_mhz if clock is None else clock, parse_rate(rate)
    )
    given = Inputs(model, data, progress, mac, **reading)
    loaded, folder = given.model, given.output(out, "-hls")
    require_tools(*HLS_TOOLS)
    inputs = given.to_check(images, CHECKED_IMAGES)
    with staged_folder(folder, "hls") as staging:
        progress("Writing the hls4ml project")
        sizing = size_for(loaded.network, target)
        hls_model = write_project(loaded.network, staging, target, sizing)
        write_ends(loaded, staging)
        check_hls(staging, loaded.network, inputs.images, progress)
    hls_model.config.config["OutputDir"] = str(folder.absolute())
    result = {"project": str(folder), "backend": target.backend, "part": target.part, "clock_mhz": target.clock_mhz}
    result |= {"target_images_per_s": sizing.pace.images_per_s(target.clock_mhz), "multipliers": sizing.multipliers}
    return result | {"hls_model": hls_model} | inputs.passed
