"""Builds a library with the harness, and runs it: on this machine, or cross-compiled in QEMU."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.encoding import Codes
from ..core.errors import CheckFailed
from ..core.system.programs import Job, run_programs
from ..core.system.templates import render
from ..core.system.tools import tool_path
from ..targets.processors import Processor
from .project import Library
from .source import template_values

HOST_COMPILER = "gcc"
FLAGS = ("-O2", "-Wall", "-Wextra")

_COMPILING_SECONDS = 900
_SLOWEST_INSTRUCTIONS_PER_S = 1e6
_ENCODING_INSTRUCTIONS = 1e7  # allowed for each input
_QUIET_EMULATOR = ("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none", "-semihosting")


class Outcome(NamedTuple):
    """On the host, the instructions and the bytes are 0."""

    scores: NDArray[np.int32]
    instructions: NDArray[np.int64]
    """One count for each input. It includes the few that make the call."""
    stack_bytes: int
    flash_bytes: int
    wrong_in_self_test: int
    overwritten_bytes: int
    """Those next to the workspace that have changed."""
    codes: Codes
    """What the library's encoding made of the user's values."""
    encoding_instructions: int


class Traced(NamedTuple):
    maps: dict[str, NDArray[Any]]
    """Each stage's values, as the golden model has them."""
    instructions: list[int]
    """What each stage took, with about a dozen for each call of the trace."""


def tools_for(processor: Processor | None) -> tuple[str, ...]:
    return (processor.compiler, processor.emulator.program) if processor else (HOST_COMPILER,)


class Runner:
    """It works in `scratch`. Without a processor it runs on the host. `flags` go to the compiler."""

    def __init__(self, library: Library, scratch: Path, processor: Processor | None, flags: Sequence[str] = ()) -> None:
        self._library = library
        self._scratch = scratch
        self._processor = processor
        self._flags = (*FLAGS, *flags)

    def run(self, codes: Codes, values: NDArray[Any] | None = None) -> Outcome:
        """`values` are for the library's encoding, in the type that it takes."""
        network = self._library.network
        (self._scratch / "values.bin").write_bytes(b"" if values is None else values.tobytes())
        (self._scratch / "codes.bin").write_bytes(b"")
        self._build_and_run(codes)
        words = np.fromfile(self._scratch / "results.bin", np.uint32)
        if len(words) != len(codes) * (2 + network.graph.score_count) + 3:
            raise CheckFailed("the C stopped before it had answered for every input")
        rows = words[:-3].reshape(len(codes), -1)
        wrong, overwritten, flash_bytes = words[-3:].tolist()
        record = np.dtype([("ticks", np.uint32), ("codes", network.encoding.code_type, network.graph.input_shape)])
        encoded = np.fromfile(self._scratch / "codes.bin", record)
        return Outcome(
            scores=rows[:, 2:].view(np.int32),
            instructions=self._instructions(rows[:, 0]),
            stack_bytes=int(rows[:, 1].max()),
            flash_bytes=flash_bytes,
            wrong_in_self_test=wrong,
            overwritten_bytes=overwritten,
            codes=encoded["codes"],
            encoding_instructions=int(self._instructions(encoded["ticks"]).max(initial=0)),
        )

    def trace(self, code: Codes) -> Traced:
        """Runs one input, and gives every map but the scores."""
        network = self._library.network
        stages = self._library.plan.stages
        self._build_and_run(code[None], f"-D{self._library.name.upper()}_TRACE=trace_rows")
        data = (self._scratch / "trace.bin").read_bytes()
        rows: list[dict[int, NDArray[np.uint8]]] = [{} for _ in stages]
        ticks = np.zeros(len(stages))
        start = 0
        while start < len(data):
            index, first, size, taken = np.frombuffer(data, np.uint32, 4, start).tolist()
            made = np.frombuffer(data, np.uint8, size, start + 16).reshape(stages[index].rows_at_once, -1)
            rows[index] |= dict(enumerate(made, first))
            ticks[index] += taken
            start += 16 + size
        maps = {
            stage.work.name: np.array(list(made.values()), np.int64) + network.ranges[stage.work.name].low
            for stage, made in zip(stages[:-1], rows, strict=False)
            # A stage that takes turns does not make the last rows if nothing reads them.
            if len(made) == stage.work.output.height
        }
        return Traced(maps, self._instructions(ticks).tolist())

    def _instructions(self, ticks: NDArray[Any]) -> NDArray[np.int64]:
        rate = self._processor.emulator.ticks_per_instruction if self._processor else 1
        return np.rint(ticks / rate).astype(np.int64)

    def _build_and_run(self, codes: Codes, *defines: str) -> None:
        library = self._library
        processor = self._processor
        # The library gets a folder of its own, so that no name of the user's can clash with the harness's files.
        (self._scratch / "library").mkdir(exist_ok=True)
        for file in (library.source, library.header):
            shutil.copy(file, self._scratch / "library")
        source = f"library/{library.source.name}"
        values = template_values(library.network, library.plan, [], library.name)
        values |= {"emulator": processor and processor.emulator, "header": f"library/{library.header.name}"}
        (self._scratch / "harness.c").write_text(render(__package__, "harness.c", **values))
        codes.tofile(self._scratch / "inputs.bin")
        seconds = (
            60 + (len(codes) + 1) * (library.plan.instructions + _ENCODING_INSTRUCTIONS) / _SLOWEST_INSTRUCTIONS_PER_S
        )
        strict = ("-std=c99", "-pedantic")
        if not processor:
            compiler = [tool_path(HOST_COMPILER), *self._flags, *defines]
            self._do("The C compiler", [*compiler, *strict, "-c", source, "-o", "net.o"])
            self._do("The C compiler", [*compiler, "harness.c", "net.o", "-o", "harness"])
            self._do("The compiled C", [self._scratch.absolute() / "harness"], seconds)
            return
        (self._scratch / "link.ld").write_text(render(__package__, "link.ld", **values))
        # Without a C library, the link fails if the network should ever need one.
        bare = ("-ffreestanding", "-nostdlib")
        compiler = [tool_path(processor.compiler), *processor.flags, *self._flags, *defines, *bare]
        self._do("The cross compiler", [*compiler, *strict, "-r", source, "-lgcc", "-o", "net.o"])
        self._do("The cross compiler", [*compiler, "-T", "link.ld", "harness.c", "net.o", "-lgcc", "-o", "harness.elf"])
        emulator = [tool_path(processor.emulator.program), *processor.emulator.arguments, *_QUIET_EMULATOR]
        self._do("QEMU", [*emulator, "-kernel", "harness.elf"], seconds)

    def _do(self, name: str, arguments: Sequence[str | Path], seconds: float = _COMPILING_SECONDS) -> None:
        run_programs(Job(name, arguments, self._scratch, self._scratch / "log.txt"), timeout=seconds)
