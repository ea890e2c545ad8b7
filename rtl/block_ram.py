"""The ECP5's block RAM with its output register, which Yosys never switches on: it gives its word in 1 ns, not 5.8."""

from typing import Any, NamedTuple

import numpy as np
from amaranth.hdl import Cat, ClockSignal, Const, Instance, Module, Signal, Value
from numpy.typing import NDArray

from ..targets.boards import ECP5
from .logic import wire

BLOCK_RAM_CELL = "DP16KD"
DEEPEST = ECP5.bram_shapes[-1][0]
_ADDRESS_BITS = 14


class Write(NamedTuple):
    enable: Value
    address: Value
    word: Value


def block_width(depth: int) -> int:
    return max(wide for deep, wide in ECP5.bram_shapes if deep >= depth)


def registered_read(m: Module, depth: int, address: Value, source: Write | NDArray[np.bool_]) -> Value:
    """The word at `address` two cycles later, from what is written or from a ROM's contents."""
    wide, width = block_width(depth), len(source.word) if isinstance(source, Write) else source.shape[1]
    parts = []
    for start in range(0, width, wide):
        output, ports = Signal(36, name="stored"), _fixed_ports(wide)
        write = Write(Const(0), Const(0), Const(0))
        if isinstance(source, Write):
            write = source._replace(word=source.word[start : start + wide])
        else:
            ports |= initial_values(source[:, start : start + wide], wide)
        # The address pins below a word's own are byte enables from 18 bits up.
        unused = _ADDRESS_BITS - ({wide: deep for deep, wide in ECP5.bram_shapes}[wide] - 1).bit_length()
        enables = write.enable.replicate(wide // 9) if wide >= 18 else Const(0)
        buses = {
            "i_ADA": wire(m, Cat(wire(m, enables, unused + 1)[:unused], write.address), _ADDRESS_BITS),
            "i_ADB": wire(m, Cat(Const(0, unused), address), _ADDRESS_BITS),
            "i_DIA": (word := wire(m, write.word, 36))[:18],
            "i_DIB": word[18:],
            "o_DOA": output[:18],
            "o_DOB": output[18:],
        }
        ports |= {f"{name}{bit}": bus[bit] for name, bus in buses.items() for bit in range(len(bus))}
        m.submodules += Instance(BLOCK_RAM_CELL, i_WEA=Const(1) if wide == 36 else write.enable, **ports)
        # At 36 bits the two ports' data pins serve as one.
        parts.append(output[0 if wide == 36 else 18 :][: min(wide, width - start)])
    return Cat(parts)


def initial_values(contents: NDArray[np.bool_], wide: int) -> dict[str, Const]:
    """Each parameter has 16 words of 18 bits, padded to 20. Below 9 bits wide, every ninth bit is unused."""
    bits = np.pad(contents, [(0, 0), (0, wide - contents.shape[1])]).ravel()
    per_byte = 9 if wide >= 9 else 8
    bytes_ = np.pad(np.pad(bits, (0, 2048 * per_byte - len(bits))).reshape(-1, per_byte), [(0, 0), (0, 9 - per_byte)])
    rows = np.packbits(np.pad(bytes_.reshape(-1, 18), [(0, 0), (0, 2)]).reshape(64, 320), axis=1, bitorder="little")
    return {f"p_INITVAL_{index:02X}": Const(int.from_bytes(row, "little"), 320) for index, row in enumerate(rows)}


def _fixed_ports(wide: int) -> dict[str, Any]:
    ports: dict[str, Any] = {"i_WEB": Const(0), "p_GSR": "AUTO"}
    for side in "AB":
        ports |= {f"p_DATA_WIDTH_{side}": wide, f"p_REGMODE_{side}": "OUTREG", f"i_CLK{side}": ClockSignal()}
        ports |= {f"i_CE{side}": Const(1), f"i_OCE{side}": Const(1), f"i_RST{side}": Const(0)}
        ports |= {f"i_CS{side}{bit}": Const(0) for bit in range(3)}
    return ports
