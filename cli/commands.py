"""Each command passes its options, under their own names, to the function in `flow`."""

import signal
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import options as o
from .terminal import fail, progress_display, show

app = typer.Typer(
    help="From a dataset to a verified FPGA bitstream, with open tools.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_BOARD = "ulx3s-85f"


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a kill cleans up as Ctrl-C does
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="evo-export", standalone_mode=False))
    except typer.TyperException as error:
        fail(f"{error.format_message()} See --help.", 2, {}, "--json" in sys.argv)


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
        fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}", 2, {}, as_json)
    except KeyboardInterrupt:
        fail("stopped; nothing was left half-written", 130, {}, as_json)
    show({key: value for key, value in result.items() if key != "hls_model"}, as_json)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"evo-export {version('evo-export')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def run(
    data: o.Data,
    out: o.RunFolder = None,
    board: o.Board = _BOARD,
    net: o.Net = "lenet",
    budget: o.Budget = "30m",
    evaluations: o.Evaluations = None,
    max_mults: o.MaxMults = None,
    rate: o.Rate = None,
    mac: o.Mac = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Search, then export, check and build the result."""
    _call("run", locals())


@app.command()
def search(
    data: o.Data,
    out: o.RunFolder = None,
    net: o.Net = "lenet",
    budget: o.Budget = "30m",
    evaluations: o.Evaluations = None,
    max_mults: o.MaxMults = None,
    board: Annotated[str | None, Option(metavar="NAME", help="Keep the weights within this board's memory.")] = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Find small networks, and write the best three."""
    _call("search", locals())


@app.command()
def train(
    data: o.Data,
    out: o.OutFile = None,
    net: o.Net = "lenet",
    epochs: Annotated[float | None, Option(metavar="N", help="By default about a million images in all.")] = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Train a template as it is."""
    _call("train", locals())


@app.command()
def quant(
    model: o.Model,
    data: o.Data,
    out: o.OutFile = None,
    bits: Annotated[str, Option(metavar="CxFy", help="Weight bits in convolution and dense layers.")] = "C8F4",
    mac: o.Mac = None,
    fine_tune: Annotated[float, Option(metavar="EPOCHS", help="Train through the rounding and --mac.")] = 0,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Make the integer network again."""
    _call("quant", locals())


@app.command("eval")
def evaluate(
    model: o.Model,
    data: o.Data,
    outputs: Annotated[str | None, Option(metavar="FILE", help="Save the raw scores as an .npy file.")] = None,
    mac: o.Mac = None,
    json: o.Json = False,
) -> None:
    """Measure accuracy on the test split."""
    _call("evaluate", locals())


@app.command()
def predict(
    model: o.Model, files: Annotated[list[str], Argument(metavar="FILE...")], mac: o.Mac = None, json: o.Json = False
) -> None:
    """Classify image files."""
    _call("predict", locals())


@app.command()
def info(model: o.Model, board: o.Board = _BOARD, rate: o.Rate = None, mac: o.Mac = None, json: o.Json = False) -> None:
    """Show the layers, their costs, and whether they fit."""
    _call("info", locals())


@app.command()
def onnx(
    model: o.Model,
    out: o.OutFile = None,
    data: o.CheckData = None,
    images: o.Images = None,
    mac: o.Mac = None,
    json: o.Json = False,
) -> None:
    """Write ONNX, checked in onnxruntime."""
    _call("onnx", locals())


@app.command()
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
    json: o.Json = False,
) -> None:
    """Write an hls4ml project, checked in its C simulation."""
    _call("hls", locals())


@app.command()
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
    json: o.Json = False,
) -> None:
    """Write Verilog and its cocotb bench, checked."""
    _call("rtl", locals())


@app.command()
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
    json: o.Json = False,
) -> None:
    """Hold the Verilog to the golden model."""
    _call("sim", locals())


@app.command()
def bitstream(
    model: o.Model,
    out: o.OutFolder = None,
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    program: Annotated[bool, Option("--program", help="Load it with openFPGALoader.")] = False,
    mac: o.Mac = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Build a board's project and bitstream."""
    _call("bitstream", locals())


@app.command()
def infer(
    model: o.Model,
    port: Annotated[str, Option("--port", metavar="PORT", help="The serial port, or sim for Verilator.")],
    board: o.Board = _BOARD,
    rate: o.Rate = None,
    data: o.CheckData = None,
    images: o.Images = None,
    benchmark: Annotated[bool, Option("--benchmark", help="Read the core's rate off the chip.")] = False,
    mac: o.Mac = None,
    json: o.Json = False,
) -> None:
    """Classify on a board, and compare."""
    _call("infer", locals())


@app.command()
def doctor(
    install: Annotated[bool, Option("--install", help="Fetch Verilator if none is new enough.")] = False,
    json: o.Json = False,
) -> None:
    """List the outside tools, and how to get them."""
    _call("doctor", locals())
