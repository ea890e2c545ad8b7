"""The command that writes C for a microcontroller."""

from pathlib import Path

from ..core.errors import BadInput
from ..core.model import write_ends
from ..core.system.files import staged_folder, written_files
from ..core.system.tools import require_tools
from ..core.vectors import STORED_VECTORS
from ..mcu import CodePlan, Library, check_library, first_plan, fitted_library, plan, write_library
from ..mcu.running import tools_for
from ..mcu.source import require_name
from ..targets.processors import PORTABLE, PROCESSORS, processor_named
from .arguments import limited
from .inputs import CHECKED_IMAGES, Inputs
from .options import COptions
from .results import CResult

_CHECKED_INSTRUCTIONS = 5e8  # QEMU runs these in a few seconds


def c(options: COptions) -> CResult:
    """Writes the network as C, checked with this machine's compiler; with `board`, in QEMU, which also measures it."""
    require_name(options.name)
    processor = processor_named(options.board)
    if processor:
        processor = limited(processor, options)
    elif options.board is None:
        options.refuse("flash", because="needs a --board, since only a processor's own code can be measured")
    else:
        raise BadInput(f"no processor {options.board!r}; choose one of {', '.join(PROCESSORS)}, or leave --board out")
    given = Inputs(options.model, options.data, options, options.mac)
    folder = given.output(options.out, "-c")
    _require_no_other_net(folder, options.name)
    require_tools(*tools_for(processor))
    model = given.model
    planned = first_plan(model.network, processor) if processor else plan(model.network, limited(PORTABLE, options))
    affordable = max(STORED_VECTORS, int(_CHECKED_INSTRUCTIONS / planned.instructions))
    inputs = given.to_check(options.images, min(CHECKED_IMAGES, affordable))
    recorded = None if options.data is None else given.test_data.test_sound
    sounds = None if recorded is None else recorded[: inputs.count]
    with staged_folder(folder, "c") as staging:

        def write(chosen: CodePlan) -> Library:
            return write_library(model.network, chosen, staging, model.describe_outputs(), options.name)

        options.progress("Writing and checking the C")
        if processor:
            library, measured = fitted_library(planned, processor, write, inputs.images, sounds)
        else:
            library = write(planned)
            measured = check_library(library, inputs.images, sounds=sounds)
        write_ends(model, staging)
    return CResult(
        header=folder / library.header.name,
        source=folder / library.source.name,
        board=processor and processor.name,
        workspace_bytes=library.plan.workspace_bytes,
        instructions=measured and measured.instructions,
        ram_bytes=measured and measured.ram_bytes,
        flash_bytes=measured and measured.flash_bytes,
        front_end_instructions=measured and measured.front_end_instructions,
        check=inputs.passed,
    )


def _require_no_other_net(folder: Path, name: str) -> None:
    """New C replaces all the C in its folder, which would take the first of two nets out of the user's project."""
    for path in written_files(folder, "c"):
        if path.parent == folder and path.suffix == ".h" and path.stem != name and path.exists():
            raise BadInput(f"{folder} holds the net {path.stem}; give each --name its own --out, or delete that one")
