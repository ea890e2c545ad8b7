"""Each command passes its options, under their own names, to the function in `flow`."""

import errno
import os
import re
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import options as o
from .summary import closing_lines
from .terminal import fail, progress_display, show

app = typer.Typer(
    help="From a dataset or a trained model to a verified FPGA bitstream, with open tools.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_BOARD = "ulx3s-85f"


def main() -> None:
    # torch's threads would spin for milliseconds while they wait for each other, which on a busy machine is most of
    # the time: training then runs up to twenty times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # A kill or a closed terminal cleans up as Ctrl-C does; under nohup the latter is ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="evo-export", standalone_mode=False))
    except typer.TyperException as error:
        fail(f"{error.format_message()} See --help.", 2, {}, "--json" in sys.argv)


def _command(shared: dict[str, Any], name: str | None = None) -> Callable[[Callable[..., None]], None]:
    """A command is its signature, with the `shared` options and --json added, and its help."""

    def register(declared: Callable[..., None]) -> None:
        def command(**arguments: Any) -> None:
            _call(declared.__name__, arguments)

        added = [Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for key, kind in shared.items()]
        added.append(Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=o.Json))
        parameters = [*signature(declared).parameters.values(), *added]
        command.__name__, command.__doc__ = declared.__name__, declared.__doc__
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(command)["__signature__"] = Signature(parameters)
        app.command(name)(command)

    return register


def _call(name: str, arguments: dict[str, Any]) -> None:
    as_json = arguments.pop("json")
    # Imported here so that --help answers at once.
    from ..core.errors import EvoExportError

    try:
        with progress_display() as progress:
            from .. import flow

            result = getattr(flow, name)(**arguments, progress=progress)
    except EvoExportError as error:
        fail(str(error), error.exit_status, error.details, as_json)
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        way_out = "; make room, and the same command carries on" * (error.errno in (errno.ENOSPC, errno.EDQUOT))
        fail(f"{error.strerror or error}{place}{way_out}", 2, {}, as_json)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("can't allocate memory|out of memory", str(error)):
            raise
        fail("there is not enough memory; use fewer or smaller images, or a smaller model", 2, {}, as_json)
    except KeyboardInterrupt:
        fail("stopped; nothing was left half-written", 130, {}, as_json)
    show(
        {key: value for key, value in result.items() if key != "hls_model"},
        as_json,
        closing_lines(name, arguments, result),
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"evo-export {version('evo-export')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@_command(o.READING)
def run(
    data: o.Data,
    out: o.RunFolder = None,
    model: Annotated[
        str | None, Option("--model", metavar="FILE", help="Start from this .onnx or .pt model, not a search.")
    ] = None,
    board: o.Board = _BOARD,
    net: o.SearchedNet = None,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="For the search, by default 30m; with --model, for fine-tuning.")
    ] = None,
    evaluations: o.Evaluations = None,
    max_mults: o.MaxMults = None,
    bits: o.Bits = None,
    max_loss: Annotated[
        float | None, Option(metavar="POINTS", help="What pruning a --model to fit may lose. By default 2.")
    ] = None,
    rate: o.Rate = None,
    mac: o.Mac = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = 0,
) -> None:
    """Search or import, then export, check and build the result."""


@_command(o.READING)
def search(
    data: o.Data,
    out: o.RunFolder = None,
    net: o.SearchedNet = None,
    model: Annotated[
        str | None, Option("--model", metavar="FILE", help="Evolve this .onnx or .pt model, from its weights.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="default, or published for the thesis's.")] = "default",
    budget: Annotated[
        str | None,
        Option(metavar="TIME", help="The most wall time, such as 90s or 2h. By default 30m; none if published."),
    ] = None,
    evaluations: o.Evaluations = None,
    max_mults: o.MaxMults = None,
    board: Annotated[str | None, Option(metavar="NAME", help="Every result fits this board.")] = None,
    rate: Annotated[str | None, Option(metavar="N", help="And classifies this many images a second on it.")] = None,
    objectives: Annotated[int | None, Option(metavar="2|3", help="For the published method. By default 2.")] = None,
    population: Annotated[int | None, Option(metavar="N", help="For the published method. By default 25.")] = None,
    generations: Annotated[int | None, Option(metavar="N", help="For the published method. By default 100.")] = None,
    epochs: Annotated[float | None, Option(metavar="N", help="For the published method. By default 30.")] = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = 0,
) -> None:
    """Find small networks, and write the best three."""


@_command(o.TABLE)
def train(
    data: o.Data,
    out: o.OutFile = None,
    net: o.Net = None,
    epochs: Annotated[float | None, Option(metavar="N", help="By default about a million images in all.")] = None,
    seed: o.Seed = 0,
) -> None:
    """Train a template as it is."""


@_command(o.READING)
def quant(
    model: o.Model,
    data: o.Data,
    out: o.OutFile = None,
    bits: o.Bits = None,
    max_loss: Annotated[
        float | None, Option(metavar="POINTS", help="Find the narrowest widths within this loss.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="default, thesis or linear.")] = "default",
    mac: o.Mac = None,
    fine_tune: o.FineTune = 0,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="Fine-tune, or evolve, for what is left of this.")
    ] = None,
    generations: Annotated[int | None, Option(metavar="N", help="For the thesis's method. By default 200.")] = None,
    population: Annotated[int | None, Option(metavar="N", help="For the thesis's method. By default 10.")] = None,
    warm_start: Annotated[
        str | None, Option(metavar="FILE", help="For the thesis's method: start from this model's bins.")
    ] = None,
    seed: o.Seed = 0,
) -> None:
    """Make the integer network, at any widths."""


@_command(o.READING)
def prune(
    model: o.Model,
    data: o.Data,
    out: o.OutFile = None,
    method: Annotated[str, Option(metavar="NAME", help="default, distinctiveness or genetic.")] = "default",
    layers: Annotated[
        str | None, Option(metavar="NAMES", help="dense (the default), conv, all, or names with commas.")
    ] = None,
    max_loss: Annotated[
        float | None,
        Option(metavar="POINTS", help="Leave the fewest units within this loss; 0.5 if nothing else decides."),
    ] = None,
    keep: Annotated[str | None, Option(metavar="N|P%", help="Leave this many units.")] = None,
    board: Annotated[str | None, Option(metavar="NAME", help="Leave the most units that fit this board.")] = None,
    bits: Annotated[str | None, Option(metavar="CxFy", help="By default the model's own.")] = None,
    fine_tune: o.FineTune = 0,
    seed: o.Seed = 0,
) -> None:
    """Remove units, without retraining."""


@_command(o.READING, "eval")
def evaluate(
    model: o.Model,
    data: o.Data,
    outputs: Annotated[str | None, Option(metavar="FILE", help="Save the raw scores as an .npy file.")] = None,
    mac: o.Mac = None,
) -> None:
    """Measure accuracy on the test split."""


@_command(o.READING)
def predict(
    model: o.Model,
    files: Annotated[list[str], Argument(metavar="FILE...")],
    data: o.CalibrationData = None,
    mac: o.Mac = None,
) -> None:
    """Classify image files, or the rows of CSV and .npy files."""


@_command(o.READING)
def info(
    model: o.Model, board: o.Board = _BOARD, rate: o.Rate = None, data: o.CalibrationData = None, mac: o.Mac = None
) -> None:
    """Show the layers, their costs, and whether they fit."""


@_command(o.READING)
def onnx(
    model: o.Model,
    out: o.OutFile = None,
    format: Annotated[str, Option(metavar="NAME", help="integer, which is exact; qdq; or qonnx for FINN.")] = "integer",
    data: o.CheckData = None,
    images: o.Images = None,
    mac: o.Mac = None,
) -> None:
    """Write ONNX, checked in onnxruntime."""


@_command(o.READING)
def hls(
    model: o.Model,
    out: o.OutFolder = None,
    backend: Annotated[str, Option(metavar="NAME", help="vitis or vivado.")] = "vitis",
    board: Annotated[
        str | None, Option(metavar="NAME", help="Take its part and clock. By default arty-a7-100.")
    ] = None,
    part: Annotated[str | None, Option(metavar="NAME", help="Another AMD part.")] = None,
    clock: Annotated[float | None, Option(metavar="MHZ", help="Another clock.")] = None,
    rate: Annotated[str | None, Option(metavar="N|max", help="Images a second. By default 10000.")] = None,
    data: o.CheckData = None,
    images: o.Images = None,
    mac: o.Mac = None,
) -> None:
    """Write an hls4ml project, checked in its C simulation."""


@_command(o.READING)
def rtl(
    model: o.Model,
    out: o.OutFolder = None,
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="The top module's name.")] = "evo_core",
    data: o.CheckData = None,
    images: o.Images = None,
    mac: o.Mac = None,
    seed: o.Seed = 0,
) -> None:
    """Write Verilog and its cocotb bench, checked."""


@_command(o.READING)
def sim(
    model: o.Model,
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    rtl: Annotated[str | None, Option(metavar="FOLDER", help="Check this Verilog, from rtl or from Vitis HLS.")] = None,
    data: o.CheckData = None,
    images: o.Images = None,
    waves: Annotated[str | None, Option(metavar="FILE", help="Write a VCD trace of the first two images.")] = None,
    mac: o.Mac = None,
    seed: o.Seed = 0,
) -> None:
    """Hold the Verilog to the golden model."""


@_command(o.READING)
def bitstream(
    model: o.Model,
    out: o.OutFolder = None,
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    program: Annotated[bool, Option("--program", help="Load it with openFPGALoader.")] = False,
    data: o.CalibrationData = None,
    mac: o.Mac = None,
    seed: o.Seed = 0,
) -> None:
    """Build a board's project and bitstream."""


@_command(o.READING)
def infer(
    model: o.Model,
    port: Annotated[str, Option("--port", metavar="PORT", help="The serial port, or sim for Verilator.")],
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    data: o.CheckData = None,
    images: o.Images = None,
    benchmark: Annotated[bool, Option("--benchmark", help="Read the core's rate off the chip.")] = False,
    mac: o.Mac = None,
) -> None:
    """Classify on a board, and compare."""


@_command({})
def doctor(
    install: Annotated[bool, Option("--install", help="Fetch Verilator if none is new enough.")] = False,
) -> None:
    """List the outside tools, and how to get them."""
